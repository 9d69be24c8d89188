// What agents have said and done.
'use strict';

const { assert, eventually, pageTest } = require('./desk.cjs');

pageTest("a grandchild's request is approved by keyboard, and its work is read", async ({ sandbox, page, open, shows, link, press, photograph }) => {
  const spawn = (name, task) => `spawn_agent ${JSON.stringify({ agent: 'fixer', name, task }).replaceAll(';', '\\u003b')}`;
  const fix = "sed -i 's|items / size|items.div_ceil(size)|' src/page.rs";
  const script = [
    spawn('empty-config', 'write src/config.rs ;; say An empty file now loads.'),
    spawn('flaky-upload', 'say Reading the upload test ;; die the test server would not start'),
    spawn('slow-search', 'say Profiling the index ;; hang'),
    spawn('last-page', `say The division rounds down. ;; write src/page_test.rs ;; sh ${fix} ;; say The last page is no longer lost.`),
    'wait_agent {"timeout_ms": 600000}',
  ];
  const task = `Fix the four bugs that still hold up release 4.2, with one agent for each bug, and report what became of each\n\n${script.join(' ;; ')}`;
  sandbox.start('run', 'lead', task, '--root', 'bugs', '--label', 'release=4.2');
  await open('tree/bugs');
  for (const words of ['completed 1', 'failed 1']) await shows('#filters', words);
  await shows('#asks', fix);
  const indent = async (name) => (await page.locator('#rows a', { hasText: name }).first().boundingBox()).x;
  assert.ok((await indent('last-page')) > (await indent('Fix the four')));
  await photograph('tree');

  await press('i');
  await shows('h1', 'Inbox');
  await shows('.ask', /last-page fixer in bugs asks/);
  await photograph('inbox');
  await press('j', 'Tab', 'Tab', 'Tab', 'Enter');
  await shows('main', 'No agent is waiting');

  await open('agent/bugs%2Flast-page/activity');
  await shows('h1', 'completed');
  await shows('#log', /Started.*rounds down.*Asked.*Approved.*no longer lost.*Completed/s);
  assert.doesNotMatch(await page.locator('#log').innerText(), /\b(placed|left|hosted|transcribed)\b/);
  const time = page.locator('#log time').first();
  const inTokyo = new Date(await time.getAttribute('datetime')).toLocaleTimeString('en-GB', { timeZone: 'Asia/Tokyo' });
  assert.ok((await time.innerText()).endsWith(inTokyo));
  await photograph('activity');

  await press('2');
  await shows('#remarks', 'no longer lost');
  assert.equal(await page.locator('.remark.agent', { hasText: 'no longer lost' }).count(), 1);
  await photograph('conversation');
  await link('Roots').click();
  await shows('#rows', 'release=4.2');
  await photograph('roots');
});

pageTest('activity follows its end, and a conversation has a cancel and what that discarded', async ({ sandbox, page, open, shows, button, link }) => {
  const steps = (word) => Array.from({ length: 30 }, (_, number) => `say ${word} ${number} ;; sh true`).join(' ;; ');
  const wait = (file) => `sh ${sandbox.until(file)}`;
  const script = [steps('early'), wait('a'), steps('later'), wait('b'), steps('last'), 'hang'].join(' ;; ');
  sandbox.start('run', 'fixer', `Work for long\n\n${script}`, '--root', 'r', '--approve', 'all');
  await open('tree/r');
  await link('Work for long').click();
  await link('Activity').click();
  const journal = page.locator('#journal');
  const place = () => journal.evaluate((box) => (box.scrollTop === 0 ? 'top' : box.scrollHeight - box.scrollTop - box.clientHeight < 2 ? 'end' : 'between'));
  await shows('.words', 'early 29');
  await shows('#link', 'live');
  assert.equal(await place(), 'end');
  sandbox.write('a', '');
  await shows('.words', 'later 29');
  assert.equal(await place(), 'end');
  await journal.evaluate((box) => (box.scrollTop = 0));
  sandbox.write('b', '');
  await shows('.words', 'last 29');
  assert.equal(await place(), 'top');

  await link('Conversation').click();
  await page.getByLabel('A message to this agent').fill('One more thing');
  await button('Send').click();
  await shows('.remark.inbound', 'One more thing');
  await button('Cancel').click();
  await shows('.remark.bad', 'Cancelled, and so discarded 1 message');
});

pageTest("a model agent's conversation has its calls, their results and its cost", async ({ sandbox, page, open, shows, link, photograph }) => {
  sandbox.write('agents/planner.md', '---\ndescription: Plans\nsubagents: sh\ntoolsets: roster\n---\nPlan.');
  const task = 'Count the source files @@tool delegate {"subagent": "sh", "task": "echo $((40 + 2)) files"}@@ @@say counted@@';
  sandbox.json('run', 'planner', task, '--root', 'plan', '--model', 'scripted', '--base-url', 'http://127.0.0.1:8123/v1', '--stream', '--price', 'scripted=3/15');
  await open('tree/plan');
  await link('Count the source').click();
  await link('Conversation').click();
  await shows('#facts', '2 model calls, 2100 tokens, $0.0075');
  await shows('.remark.tool', /delegate .*call/);
  await shows('.remark.tool', /42 files/);
  assert.equal(await page.locator('.remark.agent', { hasText: 'counted' }).count(), 1);
  await photograph('model');
});

pageTest("real Claude Code's edit is asked, and its stream and its diff are shown", async ({ sandbox, page, open, shows, button, link, photograph }) => {
  sandbox.write('agents/coder.md', "---\ndescription: Fixes one bug\npermissions: { ask: ['Edit', 'Write'] }\n---\nBe brief.");
  const write = JSON.stringify({ file_path: 'src/size.rs', content: 'pub const PAGE_SIZE: usize = 50;\n' });
  const run = sandbox.start('run', 'coder', `Name the page size @@tool Write ${write}@@ @@say named@@`, '--root', 'r', '--via', 'claude', '--worktree');
  await open('tree/r');
  await page.locator('.ask').waitFor({ timeout: 120_000 });
  await shows('.arguments', /file_path.*size\.rs.*content.*PAGE_SIZE/s);
  await photograph('edit-ask');
  await page.locator('#rows a').first().click();
  await shows('#log', /size\.rs.*Asked/s);
  await button('Approve').click();
  await shows('#log .words', 'named');
  await shows('#log .tool.completed', 'size.rs');
  await run.ended;
  await link('Diff').click();
  await shows('tr.added', 'PAGE_SIZE');
});

pageTest('markup, links and escape codes stay text in every view', async ({ sandbox, page, open, shows, button, link }) => {
  const text = '<img src=x onerror=alert(1)><a href=//other.invalid>go</a></pre><script>alert(2)</script>';
  const script = `sh echo '${text}\x1b[31m\u202e' | tee '<img src=x>.html' ;; say ${text}\x1b[31m`;
  sandbox.start('run', 'fixer', `${text}\n\n${script}`, '--root', text, '--label', `k=${text}`, '--check', 'cat ./*.html');
  const check = async () => {
    await shows('main', '<img src=x');
    assert.equal(await page.locator('body img, body script, a[href*="invalid"]').count(), 0);
    assert.doesNotMatch(await page.locator('body').textContent(), /[\x1b\u202e]/);
  };
  await open();
  await check();
  await link('Inbox').click();
  await check();
  await button('Approve').click();
  await link('Roots').click();
  await link('onerror').click();
  await shows('#rows', 'ready');
  await check();
  await link('Timeline').click();
  await check();
  await page.locator('#rows a').last().click();
  for (const tab of ['Activity', 'Conversation', 'Output', 'Diff']) {
    await link(tab).click();
    await shows('#content', 'onerror');
    await check();
  }
  await page.locator('.added .at').first().click();
  await page.keyboard.insertText(text);
  await shows('#pending-comments', 'onerror');
  await check();
});

pageTest('watch shows what an agent does and asks, and answers it', async ({ sandbox, open }) => {
  const run = sandbox.start('run', 'fixer', `say Looking around ;; sh touch ${sandbox.path('made')}`, '--root', 'bugs');
  await open();
  const tmux = (...words) => sandbox.run('tmux', '-S', `${sandbox.home}/tmux`, ...words);
  const sees = (words) => eventually(`it shows ${words}`, () => tmux('capture-pane', '-p').includes(words));
  tmux('new-session', '-d', '-x', '160', '-y', '30', 'subagents watch bugs');
  try {
    await sees('Looking around');
    await sees(' asks: ');
    tmux('send-keys', 'a');
    await sees('y approves');
    tmux('send-keys', 'y');
    await run.ended;
    assert.ok(sandbox.has('made'));
  } finally {
    tmux('kill-server');
  }
});

// The morning's job: see what is good, ask for changes, and merge.
'use strict';

const { assert, eventually, pageTest } = require('./desk.cjs');
const { CART, addTask, makeShop, runBacklog, runNight } = require('./night.cjs');

pageTest('a night is filtered, retried, commented on and merged', async ({ sandbox, page, open, shows, lacks, button, link, row, press, photograph }) => {
  await runNight(sandbox);
  await open('tree/night');
  await shows('#rows', 'discounts');
  for (const task of sandbox.json('status', 'night').tasks) {
    assert.equal(await row(task.name).locator('.status').innerText(), task.state);
  }
  await photograph('tasks');
  await link('failed 1').click();
  await shows('#filters [aria-current]', 'failed');
  await shows('#rows', 'the model is overloaded');
  assert.equal(await page.locator('#rows tr').count(), 1);
  await button('Retry').click();
  await shows('#filters', 'ready 4');

  await open('agent/night%2Fshipping/diff');
  await shows('#beside', /failed.*840 != 350/s);
  await photograph('red');
  await button('Close').click();
  await shows('h1', 'closed');

  await open('tree/night?state=ready');
  await press('j', 'Enter');
  await shows('#beside', /passed.*Ran 2 tests.*takes percent_off/s);
  await shows('.added .code-keyword', 'raise');
  await shows('#link', 'live');
  await page.locator('tr.added', { hasText: 'ValueError' }).locator('.at').last().click();
  await page.keyboard.insertText('Say which values are allowed.');
  await press('Escape', 'j', 'c');
  await page.keyboard.insertText('Round to the nearest cent.');
  await page.reload();
  await shows('#pending-comments', '2 comments');
  await photograph('diff');
  await press('n');
  await shows('h1', 'readme');
  await press('n');
  await shows('h1', 'two-decimals');
  await press('u');
  await shows('#rows', /discounts.*2 comments not sent/);
  await link('discounts').click();
  await shows('#pending-comments', '2 comments');
  await page.getByLabel('A message to this agent').fill("sh sed -i 's/is not a percentage/is not from 0 to 100/' shop/cart.py");
  await button('Send').click();
  await shows('tr.added', 'is not from 0 to 100');
  await lacks('#pending-comments', 'to send');
  const sent = sandbox.sh('subagents events night/discounts --json').split('\n').filter((line) => line.includes('message.send'));
  assert.equal(sent.length, 1);
  assert.match(sent[0], /shop\/cart\.py, line 16:\\n> +raise ValueError.*Say which.*line 17:.*Round to the nearest/);

  await button('Merge').click();
  await shows('h1', 'merged');
  await press('u');
  await button('Merge 3 ready tasks').click();
  await shows('#filters', 'merged 4');
  assert.equal(sandbox.sh('git log --format=%s | wc -l'), '6');
  assert.match(sandbox.sh('cat shop/cart.py'), /from 0 to 100.*\.2f/s);
});

pageTest('a merge of work that has changed is refused, and one that fails goes on saying why', async ({ sandbox, page, open, shows, button }) => {
  makeShop(sandbox);
  addTask(sandbox, 'cents', 'Show two decimals', { 'shop/cart.py': CART.replace('100}', '100:.2f}') }, 'say Done.');
  await runBacklog(sandbox);
  await open('tree/night');
  await page.route('**/do/merge/*', (route) => {
    sandbox.json('send', 'night/cents', 'write unread.py', '--wait');
    return route.continue();
  }, { times: 1 });
  await button('Merge').click();
  await shows('#notice', 'has changed since it was shown');

  await shows('#rows', '+2');
  sandbox.write('shop/cart.py', 'my own work');
  await page.mouse.move(0, 0);
  await button('Merge').click();
  await shows('.banner', /Not all was merged.*cart\.py/s);
  assert.equal(sandbox.sh('git log -1 --format=%s'), 'Add the shop');
  sandbox.sh('git checkout shop && subagents merge night');
  await page.locator('.banner').waitFor({ state: 'detached' });
});

pageTest('a task is offered after the one before it, and unsent comments are neither merged in silence nor lost', async ({ sandbox, page, open, shows, button, link }) => {
  makeShop(sandbox);
  addTask(sandbox, 'first', 'Add a README', { 'README.md': 'A shop\n' }, 'say Done.');
  addTask(sandbox, 'second', '---\nafter: first\n---\nAdd notes', { 'NOTES.md': 'Notes\n' }, 'say Done.');
  await runBacklog(sandbox);
  await open('agent/night%2Fsecond/diff');
  await shows('#facts', 'after first ready');
  assert.equal(await button('Merge').count(), 0);

  await link(/^first$/).click();
  await shows('.added', 'A shop');
  await shows('#link', 'live');
  await page.locator('.added .at').first().click();
  await page.keyboard.insertText('Say more');
  const [dialog] = await Promise.all([page.waitForEvent('dialog'), button('Merge').click()]);
  assert.match(dialog.message(), /not sent/);
  await shows('h1', 'merged');
  await shows('#pending-comments', /had not sent.*Say more/s);
  await link('Next').click();
  await button('Merge').waitFor();
});

pageTest('attempts are side by side, and the one that is picked is merged', async ({ sandbox, page, open, shows, button, link, photograph }) => {
  makeShop(sandbox);
  sandbox.write('../other.py', CART.replace('return f"{cents / 100} EUR"', 'euros, rest = divmod(cents, 100)\n    return f"{euros}.{rest:02} EUR"'));
  const either = `sh if mkdir ${sandbox.home}/first; then cp ${sandbox.home}/other.py shop/cart.py; fi`;
  addTask(sandbox, 'two-decimals', 'Prices always show two decimals', { 'shop/cart.py': CART.replace('100}', '100:.2f}') }, `${either} ;; say A price now reads 2.50 EUR.`);
  await runBacklog(sandbox, '--best-of', '2');
  await open('tree/night');
  await link('Compare attempts').click();
  const longer = page.locator('.attempt', { hasText: 'divmod' });
  const shorter = page.locator('.attempt', { hasText: ':.2f' });
  await shorter.waitFor();
  assert.equal((await longer.boundingBox()).y, (await shorter.boundingBox()).y);
  await photograph('attempts');
  await button('Merge', longer).click();
  await shows('.attempt', /merged.*divmod/s);
  await shows('.attempt', 'closed');
  assert.match(sandbox.sh('cat shop/cart.py'), /divmod/);
});

pageTest('a diff has every file under its own name, and follows a running agent', async ({ sandbox, page, open, shows, link, photograph }) => {
  sandbox.write('old name.txt', 'one\ntwo\nthree\nfour\n');
  sandbox.write('dos.txt', 'one\ntwo\n');
  sandbox.write('becomes-link', 'text\n');
  sandbox.commit('More');
  const edits = [
    'head -c 300000 /dev/urandom > a.png',
    'echo cv > résumé.txt',
    "mkdir 'plan b' && echo 'diff --git a/x b/x' > 'plan b/notes.txt'",
    "git mv 'old name.txt' 'new name.txt' && echo five >> 'new name.txt'",
    "sed -i 's/$/\\r/' dos.txt",
    'rm becomes-link && ln -s dos.txt becomes-link',
    'chmod +x src/page.rs',
    'for n in 1 2 3; do seq 1200 > table$n.csv; done',
  ];
  const script = `sh ${edits.join(' && ')} && ${sandbox.until('go')} && echo late > 'plan b/late.txt' && ${sandbox.until('never')}`;
  sandbox.start('run', 'fixer', `Odd files\n\n${script}`, '--root', 'r', '--approve', 'all');
  await open('tree/r');
  await link('Odd files').click();
  await link('Diff').click();
  await shows('.index', '10 files');
  const headings = async () => (await page.locator('.file summary').allTextContents()).map((text) => text.trim());
  await eventually('all is written', async () => (await page.locator('.index').innerText()).includes('+3606'));
  assert.deepEqual(await headings(), [
    'a.pngnew file, binary',
    'becomes-linkfrom file to link+1 −1',
    'dos.txtline endings differ+2 −2',
    'new name.txtrenamed from old name.txt+1 −0',
    'plan b/notes.txtnew file+1 −0',
    'résumé.txtnew file+1 −0',
    'src/page.rsfrom file to executable+0 −0',
    'table1.csvnew file+1200 −0',
    'table2.csvnew file+1200 −0',
  ]);
  await shows('[data-file="résumé.txt"] .added', 'cv');
  assert.equal(await page.locator('[data-file="dos.txt"] .added [data-mark=CRLF]').count(), 2);
  await photograph('odd-files');

  sandbox.write('go', '');
  await shows('[data-file="plan b/late.txt"]', 'late');
  await link('table3.csv').click();
  await shows('#pages', 'Page 2 of 2');
  await link('Show this file alone').click();
  await shows('.added', /^1200/);
});

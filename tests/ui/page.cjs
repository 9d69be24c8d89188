// The live page in a real browser, and `watch` in a real terminal. `scripts/test-ui` runs this.
'use strict';

const assert = require('node:assert/strict');
const fs = require('node:fs');
const { after, afterEach, before, beforeEach, test } = require('node:test');
const { chromium } = require('playwright-core');
const { Sandbox, TARGET, eventually } = require('./sandbox.cjs');

let browser, sandbox, server, page, problems;

before(async () => (browser = await chromium.launch({ executablePath: process.env.CHROMIUM })));
after(() => browser.close());
beforeEach(async () => {
  sandbox = new Sandbox();
  sandbox.json('run', 'sh', 'true', '--root', 'nightly-lint', '--label', 'team=tools');
  server = await sandbox.serve();
  page = await browser.newPage({ viewport: { width: 1200, height: 720 } });
  problems = [];
  page.on('pageerror', (error) => problems.push(error));
  page.on('dialog', (dialog) => (dialog.type() === 'confirm' ? dialog.accept() : problems.push(dialog.message())));
  await page.goto(server.url);
});
afterEach(async () => {
  await page.close();
  await sandbox.remove();
  assert.deepEqual(problems, []);
});

const link = (name) => page.getByRole('link', { name }).first();
const button = (name) => page.getByRole('button', { name, exact: true });
const shows = (place, text) => page.locator(place).filter({ hasText: text }).first().waitFor();
const until = (file) => `until [ -e ${sandbox.path(file)} ]; do sleep 0.05; done`;

// Also checks that nothing is cut off on a phone.
async function photograph(name) {
  for (const [variant, colorScheme, width] of [['phone', 'light', 400], ['dark', 'dark', 1200], ['light', 'light', 1200]]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 400 });
    await page.screenshot({ path: `${TARGET}/screenshots/${name}-${variant}.png`, fullPage: true });
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is too wide`);
  }
}

test('a fan-out changes live, with no further request, and a child is cancelled', async () => {
  const run = sandbox.start('run', 'sh', until('a'), `${until('b')}; echo it broke >&2; exit 1`, until('never'), '--root', 'jobs');
  await link('jobs').click();
  await shows('.totals', '3 running');
  await shows('#link', 'live');
  const requests = [];
  page.on('request', (request) => requests.push(request.url()));
  sandbox.write('a', '');
  await shows('.totals', '1 completed');
  sandbox.write('b', '');
  await shows('#agents', 'it broke');
  assert.deepEqual(requests, []);

  await page.locator('#agents tr', { has: page.locator('.status.running') }).last().getByRole('link').click();
  await button('Cancel').click();
  await shows('h1', 'cancelled');
  await run.ended;
  assert.deepEqual(sandbox.json('tree', 'jobs').children.map((child) => child.status), ['completed', 'failed', 'cancelled']);
});

test("a grandchild's request is approved by keyboard, and its diff is read", async () => {
  const spawn = (name, task) => `spawn_agent ${JSON.stringify({ agent: 'fixer', name, task }).replaceAll(';', '\\u003b')}`;
  const fix = "sed -i 's|items / size|items.div_ceil(size)|' src/page.rs";
  const script = [
    spawn('empty-config', 'write src/config.rs ;; say An empty file now loads.'),
    spawn('flaky-upload', 'say Reading the upload test ;; die the test server would not start'),
    spawn('slow-search', 'say Profiling the index ;; hang'),
    spawn('last-page', `write src/page_test.rs ;; sh ${fix} ;; say The last page is no longer lost.`),
    'wait_agent {"timeout_ms": 600000}',
  ];
  sandbox.start('run', 'lead', `Fix the four bugs that still hold up release 4.2, one agent each\n\n${script.join(' ;; ')}`, '--root', 'bugs', '--label', 'release=4.2');
  await link('bugs').click();
  for (const words of ['1 completed', '1 failed']) await shows('.totals', words);
  await shows('#asks', fix);
  await photograph('tree');

  await link('Inbox').click();
  await shows('.ask', /last-page fixer in bugs asks/);
  await photograph('inbox');
  await page.locator('.ask a').last().focus();
  await page.keyboard.press('Tab');
  await page.keyboard.press('Enter');
  await shows('main', 'No agent is waiting');

  await page.goBack();
  await link('last-page').click();
  await shows('h1', 'completed');
  await photograph('activity');
  await link('Conversation').click();
  await shows('#content', 'no longer lost');
  await photograph('conversation');
  await link('Diff').click();
  await page.reload();
  await shows('tr.removed', 'items / size');
  await shows('tr.added', 'items.div_ceil(size)');
  await photograph('diff');

  await link('Output').click();
  await page.getByLabel('A message to this agent').fill('say Anything else?');
  await button('Send').click();
  await shows('#content', 'Anything else?');
  await link('Roots').click();
  await photograph('roots');
});

test('it says when it has lost the server, and catches up when that is back', async () => {
  const run = sandbox.start('run', 'sh', until('go'), '--root', 'jobs');
  await link('jobs').click();
  await shows('.totals', '1 running');
  server.kill('SIGKILL');
  await page.locator('#lost').waitFor();
  run.kill('SIGKILL');
  await sandbox.serve();
  await page.locator('#lost').waitFor({ state: 'hidden' });
  await shows('#findings', 'subagents resume');
});

test('roots are found by name and by label', async () => {
  sandbox.json('run', 'sh', 'true', '--root', 'weekly');
  for (const [words, name] of [['WEEK', 'weekly'], ['team=tools', 'nightly-lint']]) {
    await page.getByLabel('Search roots').fill(words);
    await Promise.all([page.waitForURL(/q=/), page.waitForEvent('load'), page.keyboard.press('Enter')]);
    assert.deepEqual(await page.locator('.roots a').allTextContents(), [name]);
  }
});

test('markup, links and escape codes stay text in every view', async () => {
  const text = '<img src=x onerror=alert(1)><a href=//other.invalid>go</a></pre><script>alert(2)</script>';
  const script = `sh echo '${text}\x1b[31m\u202e' | tee '<img src=x>' ;; say ${text}\x1b[31m`;
  sandbox.start('run', 'fixer', script, '--root', text, '--label', `k=${text}`);
  const check = async () => {
    await shows('main', '<img src=x');
    assert.equal(await page.locator('body img, body script, a[href*="invalid"]').count(), 0);
    assert.doesNotMatch(await page.locator('body').textContent(), /[\x1b\u202e]/);
  };
  await check();
  await link('Inbox').click();
  await check();
  await button('Approve').click();
  await link('Roots').click();
  await link('onerror').click();
  await shows('.totals', '1 completed');
  await check();
  await page.locator('#agents a').last().click();
  for (const tab of ['Activity', 'Conversation', 'Output', 'Diff']) {
    await link(tab).click();
    await shows('#content', 'onerror');
    await check();
  }
});

test('watch shows what an agent does and asks, and answers it', async () => {
  const run = sandbox.start('run', 'fixer', `say Looking around ;; sh touch ${sandbox.path('made')}`, '--root', 'bugs');
  await link('bugs').waitFor();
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
    assert.ok(fs.existsSync(sandbox.path('made')));
  } finally {
    tmux('kill-server');
  }
});

// The page says what the command line says, also when a process has died or only time has passed.
'use strict';

const { assert, eventually, pageTest } = require('./desk.cjs');

pageTest('a fan-out changes live, with no further request, and a child is cancelled', async ({ sandbox, page, open, shows, button }) => {
  const inputs = [sandbox.until('a'), `${sandbox.until('b')}; echo it broke >&2; exit 1`, sandbox.until('never')];
  const run = sandbox.start('run', 'sh', ...inputs, '--root', 'jobs');
  await open('tree/jobs');
  await shows('#filters', 'running 3');
  const requests = [];
  page.on('request', (request) => requests.push(request.url()));
  sandbox.write('a', '');
  await shows('#filters', 'completed 1');
  sandbox.write('b', '');
  await shows('#rows .reason', 'it broke');
  assert.deepEqual(requests, []);

  await page.locator('#rows a', { hasText: 'never' }).click();
  await button('Cancel').click();
  await shows('h1', 'cancelled');
  await run.ended;
  assert.deepEqual(sandbox.json('tree', 'jobs').children.map((child) => child.status), ['completed', 'failed', 'cancelled']);
});

pageTest('a dead owner shows on every view, and Resume carries the tree on', async ({ sandbox, page, open, shows, lacks, button, link, photograph }) => {
  const run = sandbox.start('run', 'fixer', 'Tidy the pager\n\nsh touch tidy ;; say Tidied.', '--root', 'night');
  await open();
  await shows('#rows', '1 to answer');
  run.kill('SIGKILL');
  await shows('#rows', /no process.*1 interrupted.*Resume/s);
  await link('Inbox').click();
  await shows('.banner', 'No process runs night');
  await button('Approve').click();
  await shows('#notice', 'Nothing runs until the tree is resumed');

  await open('tree/night');
  await shows('.banner', 'No process runs night');
  await photograph('abandoned');
  await link('Tidy the pager').click();
  await shows('h1', 'interrupted');
  assert.doesNotMatch(await page.locator('h1').innerText(), /running|working/);
  await button('Resume').click();
  await lacks('.banner', 'No process');
  await shows('#content', 'Tidied.');
});

pageTest('a follow-up runs, or the page goes on saying why not', async ({ sandbox, page, open, shows, lacks }) => {
  sandbox.json('run', 'sh', 'true', '--root', 'r');
  const send = async (text) => {
    await page.getByLabel('A message to this agent').fill(text);
    await page.keyboard.press('Control+Enter');
  };
  await open('agent/r%2Ftrue/output');
  await send('echo $((6 * 7))');
  await shows('#content', '42');

  // Such an address is not stored, so no command can carry the root on without it.
  sandbox.json('run', 'sh', 'true', '--root', 'kept', '--base-url', 'http://name:word@127.0.0.1:8123/v1');
  await open('agent/kept%2Ftrue/output');
  await send('echo $((7 * 7))');
  await shows('.banner', /could not be run.*give --base-url again/s);
  await page.reload();
  await shows('.banner', 'give --base-url again');
  sandbox.json('resume', 'kept', '--base-url', '');
  await shows('#content', '49');
  await lacks('.banner', /./);
});

pageTest('a finding comes and goes while the store stands still', async ({ sandbox, open, shows, lacks }) => {
  const prints = (file) => `until [ -e ${sandbox.path(file)} ]; do echo busy; sleep 0.1; done`;
  sandbox.start('run', 'sh', `: talker; ${prints('hang')}; ${sandbox.until('never')}`, `: sleeper; ${sandbox.until('hang')}; ${prints('never')}`, '--root', 'r');
  await open('tree/r', '--silent-after', '2s');
  await shows('.finding', /sleeper.*no sign of life/s);
  const { updated } = sandbox.json('tree')[0];
  sandbox.write('hang', '');
  await shows('.finding', /talker.*no sign of life/s);
  await lacks('.finding', 'sleeper');
  assert.equal(sandbox.json('tree')[0].updated, updated);
});

pageTest('it says when it has lost the server, and catches up when that is back', async ({ sandbox, page, open, shows }) => {
  const run = sandbox.start('run', 'sh', sandbox.until('go'), '--root', 'jobs');
  // The network is the tests' own, so the port is free.
  const server = await open('tree/jobs', '--port', '7400');
  await shows('#filters', 'running 1');
  server.kill('SIGKILL');
  await page.locator('#lost').waitFor();
  run.kill('SIGKILL');
  await sandbox.serve('--port', '7400');
  await page.locator('#lost').waitFor({ state: 'hidden' });
  await shows('.banner', 'No process runs jobs');
});

pageTest('eight windows stay live at once, and a draft outlasts a change of tab', async ({ sandbox, page, open, link }) => {
  sandbox.start('run', 'sh', sandbox.until('go'), '--root', 'r');
  await open('tree/r');
  const windows = [];
  for (let count = 0; count < 7; count++) {
    windows.push(await page.context().newPage());
    await windows.at(-1).goto(page.url());
    await windows.at(-1).locator('#link.live').waitFor();
  }
  sandbox.write('go', '');
  for (const window of windows) await window.locator('h1 .completed').waitFor();

  await link('until').click();
  await page.getByLabel('A message to this agent').fill('half a thought');
  await page.locator('#link.live').waitFor();
  await link('Output').click();
  await page.locator('#link.live').waitFor();
  assert.equal(await page.getByLabel('A message to this agent').inputValue(), 'half a thought');
});

pageTest('on PostgreSQL it shows a tree, answers in it, and leaves a follow-up to the workers', async ({ sandbox, page, open, shows, button, link }) => {
  sandbox.options.env.SUBAGENTS_STORE = process.env.POSTGRES;
  const run = sandbox.start('run', 'fixer', 'Add a note\n\nsh echo noted > note.txt', '--root', 'shared');
  await open('tree/shared');
  await button('Approve').click();
  await run.ended;
  await page.locator('#rows a').click();
  await link('Diff').click();
  await shows('tr.added', 'noted');
  assert.doesNotMatch(await page.content(), /secret/);

  await page.getByLabel('A message to this agent').fill('say A worker has run this.');
  await button('Send').click();
  await shows('.banner', 'No process runs shared');
  sandbox.start('worker');
  await shows('#beside', 'A worker has run this.');
});

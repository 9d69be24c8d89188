// Finding one thing among many.
'use strict';

const { assert, pageTest } = require('./desk.cjs');

pageTest('all 25 failures among 1,000 children are shown, each with its own name and cause', async ({ sandbox, page, open, shows, link, press, photograph }) => {
  const start = 'https://example.invalid/a/very/long/path/that/all/of/these/inputs/share/page';
  sandbox.write('inputs', Array.from({ length: 1000 }, (_, number) => `${start}-${number}\n`).join(''));
  const fail = 'for n in $(seq 30); do echo "warning: line $n is odd" >&2; done; echo "fatal: no page ${url##*-}" >&2; exit 1';
  const script = `read url; if [ $((\${url##*-} % 40)) = 7 ]; then ${fail}; fi`;
  sandbox.write('agents/fetch.toml', `description = 'Fetches a page'\ncommand = ${JSON.stringify(['sh', '-c', script])}`);
  await sandbox.start('run', 'fetch', '--each', 'inputs', '--root', 'crawl', '--max-running', '32').ended;
  assert.match(sandbox.sh('subagents tree crawl'), /fatal: no page 967/);

  await open('tree/crawl');
  await shows('#pages', 'Page 1 of 6');
  await link('Next page').click();
  await shows('#rows', 'page-199');
  await press('p');
  await shows('#pages', 'Page 1 of 6');
  await page.locator('#pages a', { hasText: '6' }).click();
  await shows('#rows', 'page-999');

  await link('failed 25').click();
  await shows('#filters [aria-current]', 'failed');
  const rows = await page.locator('#rows tr').allInnerTexts();
  assert.equal(rows.length, 25);
  rows.forEach((row, place) => assert.match(row, new RegExp(`page-${place * 40 + 7} .*fatal: no page ${place * 40 + 7}`, 's')));
  await photograph('failures');
});

pageTest('roots keep their order while they work, and are found by name, label, id and status', async ({ sandbox, page, open, shows, press }) => {
  sandbox.start('run', 'sh', sandbox.until('go'), '--root', 'nightly/lint', '--label', 'user=4');
  const server = await open();
  await sandbox.start('run', 'sh', 'false', '--root', 'weekly', '--label', 'user=42').ended;
  await shows('#rows', 'weekly');
  sandbox.write('go', '');
  await shows('#rows', '1 completed');
  const names = () => page.locator('#rows a').allTextContents();
  assert.deepEqual(await names(), ['weekly', 'nightly/lint']);

  const { id } = sandbox.json('tree', 'weekly');
  for (const [words, name] of [['WEEK', 'weekly'], ['user=4', 'nightly/lint'], [id, 'weekly'], [id.slice(-8), 'weekly'], ['failed', 'weekly']]) {
    await press('/');
    await page.getByLabel('Search roots').fill(words);
    await Promise.all([page.waitForEvent('load'), page.keyboard.press('Enter')]);
    assert.deepEqual(await names(), [name], words);
  }
  await open('tree/nightly/lint');
  await shows('h1', 'nightly/lint');
  for (const [path, words] of [['tree/monthly', 'no root or agent "monthly"'], ['tree/weekly?page=x', 'no such page']]) {
    assert.equal((await page.goto(server.url + path)).status(), 404);
    await shows('main', words);
  }
});

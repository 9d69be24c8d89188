// A click acts on what was read, and only once.
'use strict';

const { assert, eventually, pageTest } = require('./desk.cjs');

const touch = (sandbox, name) => `sh touch ${sandbox.path(name)}`;
const openAsks = (sandbox, root) => JSON.parse(sandbox.sh(`subagents asks ${root} --json`)).map((ask) => ask.prompt);

// Rests the pointer on the button once that takes clicks, and gives the place.
async function aimAt(page, button) {
  await button.click({ trial: true });
  const box = await button.boundingBox();
  const place = [box.x + box.width / 2, box.y + box.height / 2];
  await page.mouse.move(...place);
  return place;
}

pageTest('a second click on Approve runs neither the ask below nor the one behind', async ({ sandbox, page, open, shows, button }) => {
  sandbox.start('run', 'fixer', `${touch(sandbox, 'first')} ;; ${touch(sandbox, 'behind')}`, '--root', 'a');
  await open('inbox');
  await shows('.ask', 'first');
  sandbox.start('run', 'fixer', touch(sandbox, 'below'), '--root', 'b');
  await shows('.ask', 'below');

  const place = await aimAt(page, button('Approve').first());
  await page.mouse.dblclick(...place, { delay: 100 });
  // Each ask also shows its agent's task, which has both commands.
  await shows('.ask:not(.gone)', /to run:\s*touch \S+behind/);
  await page.locator('.ask:not(.gone) [aria-disabled]').first().waitFor({ state: 'detached' });
  const requests = [];
  page.on('request', (request) => requests.push(request.url()));
  await page.mouse.click(...place);
  await page.evaluate(() => fetch('assets/main.js'));
  assert.deepEqual(requests.filter((url) => url.includes('/do/')), []);
  assert.deepEqual(['first', 'behind', 'below'].map((name) => sandbox.has(name)), [true, false, false]);
  assert.equal(openAsks(sandbox, 'a').length + openAsks(sandbox, 'b').length, 2);

  await page.mouse.move(0, 0);
  await page.locator('.gone').waitFor({ state: 'detached' });
});

pageTest('an ask of an older tree does not take the place under the pointer', async ({ sandbox, page, open, shows, button }) => {
  sandbox.start('run', 'fixer', `sh ${sandbox.until('go')} ;; ${touch(sandbox, 'late')}`, '--root', 'older');
  await open('inbox');
  await button('Approve').click();
  await page.mouse.move(0, 0);
  sandbox.start('run', 'fixer', touch(sandbox, 'read'), '--root', 'newer');
  await shows('.ask', 'in newer');
  await eventually('it is the only ask', async () => (await page.locator('.ask').count()) === 1);

  const place = await aimAt(page, button('Approve'));
  sandbox.write('go', '');
  await shows('.ask', 'late');
  await page.mouse.click(...place);
  await eventually('the ask that was read has run', () => sandbox.has('read'));
  assert.equal(openAsks(sandbox, 'older').length, 1);
});

pageTest('a row stays under the pointer when an ask comes and goes above it', async ({ sandbox, page, open, shows, lacks }) => {
  sandbox.start('run', 'fixer', `sh ${sandbox.until('go')} ;; sh true ;; hang`, '--root', 'r');
  await open('tree/r');
  await shows('.ask', 'until');
  const answer = () => sandbox.sh(`subagents answer r ${sandbox.json('asks', 'r')[0].id} yes`);
  const row = page.locator('#rows a').first();
  await row.hover();
  const { y } = await row.boundingBox();
  for (const [change, hasChanged] of [[answer, () => lacks('.ask', 'asks')], [() => sandbox.write('go', ''), () => shows('.ask', 'true')]]) {
    change();
    await hasChanged();
    assert.ok(Math.abs((await row.boundingBox()).y - y) < 2);
  }
});

pageTest('a button that appears under a resting pointer takes no first click', async ({ sandbox, page, open, shows, button }) => {
  sandbox.start('run', 'fixer', `sh ${sandbox.until('go')} ;; ${touch(sandbox, 'unread')}`, '--root', 'r');
  await open('inbox');
  const place = await aimAt(page, button('Approve'));
  await page.mouse.click(...place);
  await shows('#none', 'No agent');
  await page.mouse.move(0, 0);
  await page.locator('.gone').waitFor({ state: 'detached' });
  await page.mouse.move(...place);

  sandbox.write('go', '');
  await shows('.ask', 'unread');
  await page.locator('[aria-disabled]').first().waitFor({ state: 'detached' });
  await page.mouse.click(...place);
  await shows('#notice', 'nothing was done');
  assert.equal(openAsks(sandbox, 'r').length, 1);
});

pageTest('Send twice during a slow reply, or again after a lost one, gives one turn', async ({ sandbox, page, open, shows, button }) => {
  sandbox.json('run', 'sh', 'true', '--root', 'r');
  await open('agent/r%2Ftrue/output');
  let loseReply;
  const isLost = new Promise((resolve) => (loseReply = resolve));
  let requests = 0;
  await page.route('**/do/send/*', async (route) => {
    requests += 1;
    if (requests > 1) return route.continue();
    await route.fetch();
    await isLost;
    return route.abort();
  });
  await page.getByLabel('A message to this agent').fill(`echo turn >> ${sandbox.path('turns')}; echo it ran`);
  await button('Send').click();
  await shows('#content', 'it ran');
  await button('Send').click();
  loseReply();
  await shows('#notice', 'did not answer');
  assert.equal(requests, 1);

  await button('Send').click();
  await shows('#notice', 'Sent');
  sandbox.json('resume', 'r');
  assert.equal(sandbox.sh('cat turns'), 'turn');
});

pageTest('a message whose page is left before the reply is sent once, and its draft goes', async ({ sandbox, page, open, shows, link }) => {
  sandbox.json('run', 'sh', 'true', '--root', 'r');
  await open('agent/r%2Ftrue/output');
  await page.route('**/do/send/*', (route) => route.fetch(), { times: 1 });
  const box = page.getByLabel('A message to this agent');
  await box.fill(`echo turn >> ${sandbox.path('turns')}; echo it ran`);
  await page.keyboard.press('Control+Enter');
  await shows('#content', 'it ran');
  await link('Activity').click();
  await shows('#notice', 'Sent');
  assert.equal(await box.inputValue(), '');

  await page.route('**/do/send/*', (route) => route.abort(), { times: 1 });
  await box.fill(`echo withdrawn >> ${sandbox.path('turns')}`);
  await page.keyboard.press('Control+Enter');
  await shows('#notice', 'did not answer');
  await box.fill('');
  await page.reload();
  await shows('#link', 'live');
  assert.equal(await page.evaluate(() => localStorage.length), 0);
  sandbox.json('resume', 'r');
  assert.equal(sandbox.sh('cat turns'), 'turn');
});

pageTest('the title counts the asks, always grants their like, and a no has its reason', async ({ sandbox, page, open, shows, button, link }) => {
  const script = 'say I will make the folders. ;; sh mkdir -p out ;; sh mkdir -p out ;; sh rm -r src ;; say Done.';
  const run = sandbox.start('run', 'fixer', `Lay out the folders\n\n${script}`, '--root', 'layout');
  await open('inbox');
  await eventually('the title has the count', async () => (await page.title()) === '(1) Inbox · subagents');
  await shows('.ask', 'Always also grants');
  await button('Always').click();
  await shows('.ask:not(.gone)', 'rm -r src');

  const card = page.locator('.ask:not(.gone)');
  await card.getByLabel('The reason for a no').fill('We still need that');
  await page.keyboard.press('Control+Enter');
  await run.ended;
  await eventually('the title has no count', async () => (await page.title()) === 'Inbox · subagents');
  await open('tree/layout');
  await link('Lay out').click();
  await link('Conversation').click();
  await shows('#content', /I will make the folders.*mkdir -p out.*Approved.*rm -r src.*Refused: We still need that/s);
});

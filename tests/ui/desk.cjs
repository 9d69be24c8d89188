// Gives each test a repository and a page in a real browser. `scripts/test-ui` runs the tests.
'use strict';

const assert = require('node:assert/strict');
const { after, test } = require('node:test');
const { chromium } = require('playwright-core');
const { Sandbox, TARGET, eventually } = require('./sandbox.cjs');

const LONGEST_TEST_MS = 240_000;

let launching;
after(async () => (await launching)?.close());

// `body` gets the sandbox, the page and the helpers below.
function pageTest(name, body) {
  test(name, async () => {
    launching ??= chromium.launch({ executablePath: process.env.CHROMIUM });
    const context = await (await launching).newContext({ viewport: { width: 1360, height: 820 }, timezoneId: 'Asia/Tokyo', locale: 'en-GB' });
    const page = await context.newPage();
    page.setDefaultTimeout(60_000);
    const sandbox = new Sandbox();
    const problems = [];
    page.on('pageerror', (error) => problems.push(error));
    page.on('dialog', (dialog) => (dialog.type() === 'confirm' ? dialog.accept() : problems.push(dialog.message())));
    try {
      const tooLong = new Promise((_, reject) => setTimeout(() => reject(new Error('the test hangs')), LONGEST_TEST_MS).unref());
      await Promise.race([body({ sandbox, page, ...helpers(sandbox, page) }), tooLong]);
      assert.deepEqual(problems, []);
    } catch (error) {
      console.log(problems, (await page.locator('body').innerText()).replaceAll(/\s+/g, ' ').slice(0, 2000));
      throw error;
    } finally {
      await context.close();
      await sandbox.remove();
    }
  });
}

function helpers(sandbox, page) {
  let server;
  const shows = (place, text) => page.locator(place).filter({ hasText: text }).first().waitFor();
  return {
    shows,
    link: (name) => page.getByRole('link', { name }).first(),
    button: (name, place = page) => place.getByRole('button', { name, exact: true }),
    row: (text) => page.locator('#rows > tr:not(.gone)', { has: page.getByRole('link', { name: text }) }),
    lacks: (place, text) => page.locator(place).filter({ hasText: text }).first().waitFor({ state: 'detached' }),

    // A key needs the page's script.
    async press(...keys) {
      await shows('#link', 'live');
      for (const key of keys) await page.keyboard.press(key);
    },

    // Starts the server, with these flags, once the store has a root.
    async open(path = '', ...flags) {
      if (!server) {
        await eventually('there is a root', () => sandbox.sh('subagents tree --json 2>&1 || true').includes('"id"'));
        server = await sandbox.serve(...flags);
      }
      await page.goto(server.url + path);
      await shows('#link', 'live');
      return server;
    },

    // Also checks that nothing is cut off, on a phone either.
    async photograph(name) {
      const size = page.viewportSize();
      await page.mouse.move(0, 0);
      await page.locator('[aria-disabled]').first().waitFor({ state: 'detached' });
      for (const [variant, colorScheme, width] of [['phone', 'light', 400], ['dark', 'dark', size.width], ['light', 'light', size.width]]) {
        await page.emulateMedia({ colorScheme });
        await page.setViewportSize({ ...size, width });
        await page.screenshot({ path: `${TARGET}/screenshots/${name}-${variant}.png`, animations: 'disabled' });
        assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is too wide`);
      }
    },
  };
}

module.exports = { assert, eventually, pageTest };

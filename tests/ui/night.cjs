// A small shop in Python, and a night's backlog on it. Each task's script makes a prepared edit.
'use strict';

const CART = `"""A shopping cart."""

from dataclasses import dataclass, field


@dataclass
class Cart:
    prices: list[int] = field(default_factory=list)

    def add(self, cents: int) -> None:
        self.prices.append(cents)

    def total(self) -> int:
        return sum(self.prices)


def as_text(cents: int) -> str:
    return f"{cents / 100} EUR"
`;

const TESTS = `import unittest

from shop.cart import Cart


class CartTest(unittest.TestCase):
    def test_total(self):
        self.assertEqual(Cart([250, 100]).total(), 350)
`;

const DISCOUNT = `    def total(self, percent_off: int = 0) -> int:
        """The sum in cents. A discount is rounded in the buyer's favour."""
        if not 0 <= percent_off <= 100:
            raise ValueError(f"{percent_off} is not a percentage")
        return sum(self.prices) * (100 - percent_off) // 100
`;

const DISCOUNT_TEST = `
    def test_discount(self):
        # 10% off 999 is 899.1
        self.assertEqual(Cart([999]).total(percent_off=10), 899)
`;

const CHECK = 'python3 -B -m unittest -v';

function makeShop(sandbox) {
  sandbox.write('shop/cart.py', CART);
  sandbox.write('test_cart.py', TESTS);
  sandbox.commit('Add the shop');
}

function addTask(sandbox, name, title, files, lastSteps) {
  for (const [path, text] of Object.entries(files)) sandbox.write(`../edits/${name}/${path}`, text);
  const edit = Object.keys(files).length > 0 ? `sh cp -r ~/edits/${name}/. . ;; ` : '';
  sandbox.write(`../backlog/${name}.md`, `${title}\n\n${edit}${lastSteps}`);
}

function runBacklog(sandbox, ...flags) {
  return sandbox.start('run', 'fixer', '--tasks', '../backlog', '--root', 'night', '--check', CHECK, '--approve', 'all', ...flags).ended;
}

async function runNight(sandbox) {
  makeShop(sandbox);
  const add = (...task) => addTask(sandbox, ...task);
  const discounted = { 'shop/cart.py': CART.replace(/ {4}def total.*\n.*\n/, DISCOUNT), 'test_cart.py': TESTS + DISCOUNT_TEST };
  add('discounts', 'Let a cart take a discount', discounted, 'say total() now takes percent_off, and refuses a value outside 0 to 100. I added a test for the rounding.');
  add('readme', 'Explain the shop in a README', { 'README.md': '# Shop\n\nPrices are in cents.\n' }, 'say I wrote the README.');
  add('two-decimals', 'Prices always show two decimals', { 'shop/cart.py': CART.replace('100}', '100:.2f}') }, 'say Done.');
  add('shipping', 'Add the cost of shipping to the total', { 'shop/cart.py': CART.replace('sum(self.prices)', 'sum(self.prices) + 490') }, 'say Shipping is added.');
  add('typo', 'Mend the typo in the footer', {}, 'say The footer has no typo any more.');
  add('vat', 'Show VAT on the receipt', {}, 'write vat.py ;; die the model is overloaded ;; say VAT is shown.');
  await runBacklog(sandbox, '--check-attempts', '1', '--label', 'team=shop');
}

module.exports = { CART, addTask, makeShop, runBacklog, runNight };

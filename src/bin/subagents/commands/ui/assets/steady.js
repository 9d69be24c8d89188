// A click acts on what was read. What is under the pointer stays there, and a button that is new or has moved takes no click.
import { notify } from './notice.js';

const SETTLING_MS = 700;
const BUTTONS = 'form[method=post] button';
const ANCHORS = ':is(a, button, input, textarea, summary, tr, .card):hover';
// These stay where they are when the page scrolls.
const FIXED_PLACES = 'aside, #banners, [data-follow]';

const settlingTimers = new WeakMap();
// A button that has come to lie under a pointer at rest. The person has not aimed at it.
let unaimedButton = null;
let pointer = null;
let roomAbove = 0;

export function steadily(view, change) {
  const anchors = [...view.querySelectorAll(ANCHORS)].filter((element) => !element.closest(FIXED_PLACES));
  const anchorsBefore = placesOf(anchors);
  const buttonsBefore = placesOf(view.querySelectorAll(BUTTONS));
  change();

  const anchor = anchors.findLast((element) => element.isConnected);
  if (anchor) moveUp(view, anchor.getBoundingClientRect().top - anchorsBefore.get(anchor).top);
  for (const [button, place] of placesOf(view.querySelectorAll(BUTTONS))) {
    const before = buttonsBefore.get(button);
    const hasMoved = !before || Math.abs(place.top - before.top) > 2 || Math.abs(place.left - before.left) > 2;
    if (hasMoved) settle(button, place);
  }
}

function placesOf(elements) {
  return new Map([...elements].map((element) => [element, element.getBoundingClientRect()]));
}

// Scrolls by so many pixels, and makes room for that at the top or the bottom if the page has none.
function moveUp(view, pixels) {
  if (Math.abs(pixels) < 1) return;
  let scrollTo = scrollY + pixels;
  const roomChange = Math.max(-scrollTo, -roomAbove);
  roomAbove += roomChange;
  scrollTo += roomChange;
  view.style.marginTop = `${roomAbove}px`;
  document.body.style.minHeight = `${scrollTo + innerHeight}px`;
  window.scrollTo(scrollX, scrollTo);
}

function settle(button, place) {
  button.ariaDisabled = 'true';
  clearTimeout(settlingTimers.get(button));
  settlingTimers.set(button, setTimeout(() => (button.ariaDisabled = null), SETTLING_MS));
  const isUnderPointer = pointer && pointer.x >= place.left && pointer.x <= place.right && pointer.y >= place.top && pointer.y <= place.bottom;
  if (isUnderPointer) unaimedButton = button;
}

// `draw` shows the view again as the server has it.
export function holdSteady(view, draw) {
  // The click that opened this page may have been the first of two.
  for (const [button, place] of placesOf(view.querySelectorAll(BUTTONS))) settle(button, place);

  document.addEventListener('click', guardClick, true);
  document.addEventListener('pointermove', (event) => {
    pointer = { x: event.clientX, y: event.clientY };
    if (!unaimedButton?.contains(event.target)) unaimedButton = null;
  });
  view.addEventListener('pointerleave', () => {
    if (roomAbove === 0 && !view.querySelector('.gone')) return;
    roomAbove = 0;
    view.style.marginTop = '';
    draw();
  });
}

function guardClick(event) {
  const button = event.target.closest(BUTTONS);
  // A key acts on the button that has the focus, wherever that has moved.
  const isByKey = event.detail === 0;
  if (!button || isByKey) return;
  if (event.detail > 1) {
    event.preventDefault();
  } else if (button.ariaDisabled || button === unaimedButton) {
    event.preventDefault();
    unaimedButton = null;
    notify('That button is new, or has moved, so nothing was done. Read what it acts on, and click again.');
  }
}

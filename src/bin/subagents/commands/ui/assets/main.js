// Keeps the page in step with the server. All of a view's HTML comes from the server, and is escaped there.
import { addComments, listenForComments } from './comments.js';
import { listenForDrafts, restoreDrafts } from './drafts.js';
import { listenForForms, sendUnansweredMessage } from './forms.js';
import { listenForKeys } from './keys.js';
import { connect } from './link.js';
import { morph } from './morph.js';
import { holdSteady, steadily } from './steady.js';
import { localizeTimes, moveBars } from './times.js';

const view = document.getElementById('view');
let html = view.innerHTML;

function draw() {
  const template = document.createElement('template');
  template.innerHTML = html;
  localizeTimes(template.content);
  addComments(template.content);
  followingEnds(() => steadily(view, () => morph(view, template.content)));
  restoreDrafts(view);
}

// A box opens at its end, and stays there for as long as the person does not scroll away.
const openedBoxes = new WeakSet();
function followingEnds(change) {
  const boxes = () => [...view.querySelectorAll('[data-follow]')];
  const isAtEnd = (box) => box.scrollHeight - box.scrollTop - box.clientHeight < 30;
  const scrolledAway = boxes().filter((box) => openedBoxes.has(box) && !isAtEnd(box));
  change();
  for (const box of boxes()) {
    openedBoxes.add(box);
    if (!scrolledAway.includes(box)) box.scrollTop = box.scrollHeight;
  }
}

function showOpenAsks(count) {
  document.getElementById('open-asks').textContent = count || '';
  document.title = count ? `(${count}) ${view.dataset.title}` : view.dataset.title;
}

holdSteady(view, draw);
listenForComments(draw);
listenForDrafts();
listenForForms();
listenForKeys(view);
draw();
sendUnansweredMessage();
showOpenAsks(Number(document.getElementById('open-asks').textContent));
const restartBars = moveBars();
connect((update) => {
  if ('open_asks' in update) {
    showOpenAsks(update.open_asks);
    return;
  }
  html = update.view;
  draw();
  restartBars();
});

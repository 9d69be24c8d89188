// A person's comments on the lines of a diff. The browser keeps them until they are sent, all in one follow-up.
import { morph } from './morph.js';

const formIn = (place) => place.querySelector('[data-comments-of]');
const keyOf = (form) => `comments ${form.dataset.commentsOf}`;
const commentsOn = (agent) => JSON.parse(localStorage.getItem(`comments ${agent}`) ?? '[]');
const load = (form) => commentsOn(form.dataset.commentsOf);
const isWritten = (comment) => comment.text.trim() !== '';
const counted = (count) => (count === 1 ? '1 comment' : `${count} comments`);

export const countUnsent = (agent) => commentsOn(agent).filter(isWritten).length;

function change(edit) {
  const form = formIn(document);
  if (!form) return;
  const comments = edit(load(form));
  if (comments.length > 0) localStorage.setItem(keyOf(form), JSON.stringify(comments));
  else localStorage.removeItem(keyOf(form));
}

function element(name, attributes, ...children) {
  const made = document.createElement(name);
  for (const [attribute, value] of Object.entries(attributes)) made.setAttribute(attribute, value);
  made.append(...children);
  return made;
}

function placeOf(row) {
  return {
    file: row.closest('[data-file]').dataset.file,
    line: Number(row.dataset.line),
    is_removed: row.classList.contains('removed'),
    code: row.querySelector('.code').textContent,
  };
}

// The agent may have changed the file since, so a comment goes to the nearest line that still has its text.
function rowOf(comment, view) {
  const file = [...view.querySelectorAll('[data-takes-comments] [data-file]')].find((it) => it.dataset.file === comment.file);
  const rows = [...(file?.querySelectorAll('[data-line]') ?? [])].filter((row) => {
    const place = placeOf(row);
    return place.code === comment.code && place.is_removed === comment.is_removed;
  });
  const distance = (row) => Math.abs(row.dataset.line - comment.line);
  return rows.sort((one, other) => distance(one) - distance(other))[0];
}

function asPlaced(form, view) {
  return load(form).map((comment) => ({ ...comment, line: Number(rowOf(comment, view)?.dataset.line ?? comment.line) }));
}

function removeButton(comment) {
  return element('button', { type: 'button', class: 'plain', 'data-removes': comment.id, 'aria-label': 'Remove this comment' }, '✕');
}

function commentRow(comment) {
  const attributes = { rows: 2, 'data-comment': comment.id, 'aria-label': `Comment on line ${comment.line}`, placeholder: 'What should change here?' };
  const box = element('div', {}, element('textarea', attributes, comment.text), removeButton(comment));
  return element('tr', { id: `comment-${comment.id}`, class: 'comment' }, element('td', { colspan: 3 }, box));
}

function pendingList(form, view) {
  const comments = asPlaced(form, view).filter(isWritten);
  const list = element('div', {});
  if (comments.length === 0) {
    if (view.querySelector('[data-takes-comments] [data-line]')) list.append(element('small', {}, "Click a line's number to comment on it."));
    return list;
  }
  const item = (comment) => {
    const words = element('span', {}, element('code', {}, `${comment.file}:${comment.line}`), ' ', comment.text);
    return element('li', {}, words, removeButton(comment));
  };
  const heading = `${counted(comments.length)} ${form.matches('form') ? 'to send with this message' : 'that you had not sent'}`;
  list.append(element('b', {}, heading), element('ul', {}, ...comments.map(item)));
  return list;
}

// Puts the comments into a view that has come from the server.
export function addComments(view) {
  for (const old of view.querySelectorAll('tr.comment, .unsent')) old.remove();
  for (const row of view.querySelectorAll('#tasks tr[id]')) {
    const count = countUnsent(row.id);
    if (count > 0) row.querySelector('a').after(element('span', { class: 'status asking unsent' }, `${counted(count)} not sent`));
  }
  const form = formIn(view);
  if (!form) return;
  for (const comment of load(form).reverse()) rowOf(comment, view)?.after(commentRow(comment));
  form.querySelector('#pending-comments').replaceChildren(...pendingList(form, view).childNodes);
}

export function listenForComments(draw) {
  document.addEventListener('click', ({ target }) => {
    const removed = target.dataset.removes;
    const row = target.closest('[data-takes-comments] [data-line] > .at')?.parentElement;
    if (removed) {
      change((comments) => comments.filter((comment) => comment.id !== removed));
      draw();
    } else if (row) {
      const id = crypto.randomUUID();
      change((comments) => [...comments.filter(isWritten), { id, ...placeOf(row), text: '' }]);
      draw();
      document.querySelector(`[data-comment="${id}"]`).focus();
    }
  });
  document.addEventListener('input', ({ target: box }) => {
    if (!box.dataset.comment) return;
    change((comments) => comments.map((it) => (it.id === box.dataset.comment ? { ...it, text: box.value } : it)));
    morph(document.getElementById('pending-comments'), pendingList(formIn(document), document));
  });
  document.addEventListener('formdata', ({ target: form, formData }) => {
    if (form.dataset.commentsOf) formData.set('comments', JSON.stringify(asPlaced(form, document)));
  });
  document.addEventListener('sent', ({ detail: { fields } }) => {
    if (!fields.has('comments')) return;
    const sent = JSON.parse(fields.get('comments'));
    change((comments) => comments.filter((it) => !sent.some(({ id, text }) => id === it.id && text === it.text)));
    draw();
  });
  // Another window has changed the comments.
  window.addEventListener('storage', ({ key }) => key?.startsWith('comments ') && draw());
}

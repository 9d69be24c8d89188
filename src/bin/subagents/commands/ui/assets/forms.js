// Sends the forms, each request once. After a success the document gets the event `sent`, with the form and its fields.
//
// A request is kept in the browser until it has a reply. The same request again has the same key, so the server does it once.
import { countUnsent } from './comments.js';
import { notify } from './notice.js';

// A message outlasts the page, as its draft does. Any other button, pressed on a later page, is a new request.
const ofThisPage = new Map();
const unanswered = {
  place: (form) => `unanswered ${form.getAttribute('action')}`,
  get(form) {
    return ofThisPage.get(this.place(form)) ?? JSON.parse(localStorage.getItem(this.place(form)) ?? 'null');
  },
  set(form, request) {
    if (form.id === 'send') localStorage.setItem(this.place(form), JSON.stringify(request));
    else ofThisPage.set(this.place(form), request);
  },
  delete(form) {
    ofThisPage.delete(this.place(form));
    localStorage.removeItem(this.place(form));
  },
};

export function listenForForms() {
  document.addEventListener('submit', (event) => {
    const form = event.target;
    if (form.method !== 'post') return;
    event.preventDefault();
    const body = bodyOf(form, event.submitter);
    if (form.ariaBusy) return;
    const question = [form.dataset.confirm, aboutUnsentComments(form)].filter(Boolean).join('\n\n');
    if (question && !confirm(question)) return;
    const earlier = unanswered.get(form);
    send(form, earlier && isSame(earlier.body, body) ? earlier : { body, key: crypto.randomUUID() });
  });
}

// The person has left a page before its message had a reply, so the draft is still there. The reply tells whether it stays.
export function sendUnansweredMessage() {
  const form = document.getElementById('send');
  const request = form && unanswered.get(form);
  if (!request) return;
  if (isSame(request.body, bodyOf(form))) send(form, request);
  else unanswered.delete(form);
}

function bodyOf(form, submitter) {
  return String(new URLSearchParams(new FormData(form, submitter)));
}

// A comment is the same one though its line has got another number.
function isSame(body, otherBody) {
  const withoutLines = (text) => {
    const fields = new URLSearchParams(text);
    const comments = JSON.parse(fields.get('comments') ?? '[]');
    fields.set('comments', JSON.stringify(comments.map((comment) => [comment.id, comment.text])));
    return String(fields);
  };
  return withoutLines(body) === withoutLines(otherBody);
}

// A merge's form has its tasks, each as `ID@COMMIT`.
function aboutUnsentComments(form) {
  const tasks = form.elements.tasks?.value.split(' ') ?? [];
  const hasUnsent = tasks.some((task) => countUnsent(task.split('@')[0]) > 0);
  return hasUnsent ? 'You have comments on this work that are not sent. Merge it all the same?' : '';
}

async function send(form, request) {
  const fields = new URLSearchParams(request.body);
  fields.set('key', request.key);
  unanswered.set(form, request);
  form.ariaBusy = 'true';
  try {
    const response = await fetch(form.action, { method: 'POST', body: fields });
    notify(await response.text(), { isProblem: !response.ok });
    unanswered.delete(form);
    if (response.ok) document.dispatchEvent(new CustomEvent('sent', { detail: { form, fields } }));
  } catch {
    notify('The server did not answer, so this may not have been done. It is safe to try again.', { isProblem: true });
  }
  form.ariaBusy = null;
}

// Sends the forms, each request once. After a success the document gets the event `sent`, with the form and its fields.
import { notify } from './notice.js';

// The keys of the requests that have had no reply. The same request again has the same key, so the server does it once.
const unansweredKeys = new Map();

export function listenForForms() {
  document.addEventListener('submit', (event) => {
    const form = event.target;
    if (form.method !== 'post') return;
    event.preventDefault();
    const fields = new URLSearchParams(new FormData(form, event.submitter));
    if (form.ariaBusy) return;
    if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
    send(form, fields);
  });
}

async function send(form, fields) {
  const request = `${form.action}?${fields}`;
  if (!unansweredKeys.has(request)) unansweredKeys.set(request, crypto.randomUUID());
  fields.set('key', unansweredKeys.get(request));
  form.ariaBusy = 'true';
  try {
    const response = await fetch(form.action, { method: 'POST', body: fields });
    notify(await response.text(), { isProblem: !response.ok });
    unansweredKeys.delete(request);
    if (response.ok) document.dispatchEvent(new CustomEvent('sent', { detail: { form, fields } }));
  } catch {
    notify('The server did not answer, so this may not have been done. It is safe to try again.', { isProblem: true });
  }
  form.ariaBusy = null;
}

// Keeps the page in step with the server, and sends its forms. All HTML comes from the server, escaped there.
'use strict';

const byId = (id) => document.getElementById(id);
let source;
let shownAt = performance.now();

// Changes only what differs, so that focus, typing, a selection and a folded file all stay.
function morph(old, fresh) {
  let next = old.firstChild;
  for (const wanted of [...fresh.childNodes]) {
    let match = next;
    while (wanted.id && match && match.id !== wanted.id) match = match.nextSibling;
    if (!match || match.nodeName !== wanted.nodeName || match.id !== wanted.id) {
      old.insertBefore(wanted, next);
      continue;
    }
    while (next !== match) next = removed(next);
    next = match.nextSibling;
    if (match.nodeType !== Node.ELEMENT_NODE) {
      if (match.nodeValue !== wanted.nodeValue) match.nodeValue = wanted.nodeValue;
    } else if (match.id !== 'findings') {
      copyAttributes(match, wanted);
      morph(match, wanted);
    }
  }
  while (next) next = removed(next);
}

function removed(node) {
  const after = node.nextSibling;
  node.remove();
  return after;
}

function copyAttributes(to, from) {
  for (const name of new Set([...to.getAttributeNames(), ...from.getAttributeNames()])) {
    const value = from.getAttribute(name);
    if (name === 'open' || value === to.getAttribute(name)) continue;
    if (value === null) to.removeAttribute(name);
    else to.setAttribute(name, value);
  }
}

function show(event) {
  const template = document.createElement('template');
  template.innerHTML = JSON.parse(event.data);
  if (byId(event.type)) morph(byId(event.type), template.content);
  if (event.type === 'view') shownAt = performance.now();
}

function setLink(isLive) {
  byId('link').textContent = isLive ? 'live' : 'offline';
  byId('lost').hidden = isLive;
}

// A browser has few connections for one server, so a hidden tab gives its own up.
function connect() {
  source?.close();
  if (document.hidden) return;
  const opened = (source = new EventSource(location.href));
  opened.addEventListener('view', show);
  opened.addEventListener('findings', show);
  opened.onopen = () => setLink(true);
  opened.onerror = () => {
    setLink(false);
    opened.close();
    setTimeout(() => source === opened && connect(), 1000);
  };
}

function duration(seconds) {
  const pair = (large, units, small) => `${Math.floor(large)}${units[0]}${String(Math.floor(small)).padStart(2, '0')}${units[1]}`;
  if (seconds < 60) return `${Math.floor(seconds)}s`;
  if (seconds < 3600) return pair(seconds / 60, 'ms', seconds % 60);
  return seconds < 86400 ? pair(seconds / 3600, 'hm', (seconds / 60) % 60) : pair(seconds / 86400, 'dh', (seconds / 3600) % 24);
}

function advanceBars() {
  if (!byId('lost').hidden) return;
  for (const table of document.querySelectorAll('[data-span]')) {
    const span = Number(table.dataset.span) + (performance.now() - shownAt) / 1000;
    table.style.setProperty('--span', span);
    table.querySelector('.length').textContent = duration(span);
  }
}

let noticeTimer;
function notify(text, seconds) {
  byId('notice').textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (byId('notice').textContent = ''), seconds * 1000);
}

document.addEventListener('submit', async (event) => {
  const form = event.target;
  if (form.method !== 'post') return;
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  const body = new URLSearchParams(new FormData(form, event.submitter));
  form.ariaBusy = 'true';
  try {
    const response = await fetch(form.action, { method: 'POST', body });
    notify(await response.text(), response.ok ? 8 : 30);
    if (response.ok) form.reset();
  } catch {
    notify('The server did not answer, so this may not have been done.', 30);
  }
  form.ariaBusy = null;
});
document.addEventListener('visibilitychange', connect);
setInterval(advanceBars, 500);
connect();

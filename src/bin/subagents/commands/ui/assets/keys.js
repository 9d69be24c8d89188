// The keyboard. An element that has `data-key` is what that key opens, and `j` and `k` go through each `data-item`.

export function listenForKeys(view) {
  const help = document.getElementById('keys');
  document.getElementById('show-keys').addEventListener('click', () => help.showModal());
  help.addEventListener('click', () => help.close());

  document.addEventListener('keydown', (event) => {
    const isCommand = event.ctrlKey || event.metaKey;
    // A key that is held down must not press a button again.
    if (event.repeat && event.key === 'Enter' && event.target.matches('button')) event.preventDefault();
    if (event.target.matches('input, textarea')) {
      if (event.key === 'Escape') leave(event.target);
      if (event.key === 'Enter' && isCommand && !event.repeat) (event.target.form ?? view.querySelector('#send'))?.requestSubmit();
      return;
    }
    if (isCommand || event.altKey || help.open) return;
    if (press(event.key, view, help)) event.preventDefault();
  });
}

function leave(box) {
  const item = box.closest('[data-item]') ?? box.closest('tr.comment')?.previousElementSibling;
  if (item) item.focus();
  else box.blur();
}

// Says whether the key has done anything.
function press(key, view, help) {
  const focused = document.activeElement;
  const named = [...document.querySelectorAll('[data-key]')].find((element) => element.dataset.key === key);
  if (key === '?') {
    help.showModal();
  } else if (key === 'j' || key === 'k') {
    step(view, key === 'j');
  } else if (key === 'Enter' && focused.matches('tr[data-item], article[data-item]')) {
    focused.querySelector('a')?.click();
  } else if (key === 'c' && focused.matches('[data-takes-comments] [data-line]')) {
    focused.querySelector('.at').click();
  } else if (named?.matches('a')) {
    named.click();
  } else if (named) {
    named.focus();
  } else {
    return false;
  }
  return true;
}

function step(view, isForward) {
  const focused = document.activeElement;
  const items = [...view.querySelectorAll('[data-item]:not(.gone)')].filter((item) => item.checkVisibility());
  const lies = (item, position) => !item.contains(focused) && focused.compareDocumentPosition(item) & position;
  const item = isForward
    ? items.find((it) => lies(it, Node.DOCUMENT_POSITION_FOLLOWING))
    : items.findLast((it) => lies(it, Node.DOCUMENT_POSITION_PRECEDING));
  item?.focus();
}

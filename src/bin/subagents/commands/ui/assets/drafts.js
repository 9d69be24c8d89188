// Keeps what is typed in a box that has `data-draft`, until it is sent.

const keyOf = (box) => `draft ${box.dataset.draft}`;
const restored = new WeakSet();

export function restoreDrafts(view) {
  for (const box of view.querySelectorAll('[data-draft]')) {
    if (restored.has(box)) continue;
    restored.add(box);
    // The person may have typed before this script had loaded.
    if (box.value) localStorage.setItem(keyOf(box), box.value);
    else box.value = localStorage.getItem(keyOf(box)) ?? '';
  }
}

export function listenForDrafts() {
  document.addEventListener('input', ({ target: box }) => {
    if (!box.dataset.draft) return;
    if (box.value) localStorage.setItem(keyOf(box), box.value);
    else localStorage.removeItem(keyOf(box));
  });
  document.addEventListener('sent', ({ detail: { form, fields } }) => {
    for (const box of form.querySelectorAll('[data-draft]')) {
      // The person may have typed on while the request was under way.
      if (box.value !== fields.get(box.name).replaceAll('\r\n', '\n')) continue;
      box.value = '';
      localStorage.removeItem(keyOf(box));
    }
  });
}

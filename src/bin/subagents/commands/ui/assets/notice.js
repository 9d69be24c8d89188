// One sentence at the bottom of the page.

const SHOWN_MS = 6000;
let timer;

// A problem stays until it is clicked, or until the next notice.
export function notify(text, { isProblem = false } = {}) {
  const notice = document.getElementById('notice');
  const clear = () => (notice.textContent = '');
  notice.textContent = text;
  notice.classList.toggle('problem', isProblem);
  notice.onclick = clear;
  clearTimeout(timer);
  if (!isProblem) timer = setTimeout(clear, SHOWN_MS);
}

// Times in the reader's own zone, and a timeline that goes on between two updates.

const TIME = { hour: '2-digit', minute: '2-digit', second: '2-digit' };
const todayFormat = new Intl.DateTimeFormat(undefined, TIME);
const otherDayFormat = new Intl.DateTimeFormat(undefined, { day: 'numeric', month: 'short', ...TIME });
const otherYearFormat = new Intl.DateTimeFormat(undefined, { year: 'numeric', day: 'numeric', month: 'short', ...TIME });

export function localizeTimes(view) {
  const now = new Date();
  for (const time of view.querySelectorAll('time')) {
    const date = new Date(time.dateTime);
    if (Number.isNaN(date.getTime())) continue;
    if (date.toDateString() === now.toDateString()) time.textContent = todayFormat.format(date);
    else if (date.getFullYear() === now.getFullYear()) time.textContent = otherDayFormat.format(date);
    else time.textContent = otherYearFormat.format(date);
  }
}

function duration(seconds) {
  const pair = (large, units, small) => `${Math.floor(large)}${units[0]}${String(Math.floor(small)).padStart(2, '0')}${units[1]}`;
  if (seconds < 60) return `${Math.floor(seconds)}s`;
  if (seconds < 3600) return pair(seconds / 60, 'ms', seconds % 60);
  if (seconds < 86400) return pair(seconds / 3600, 'hm', (seconds / 60) % 60);
  return pair(seconds / 86400, 'dh', (seconds / 3600) % 24);
}

// Gives a function to call when the server has sent the timeline anew.
export function moveBars() {
  let sentAt = Date.now();
  setInterval(() => {
    const table = document.querySelector('[data-span]');
    if (!table || !document.getElementById('lost').hidden) return;
    const span = Number(table.dataset.span) + (Date.now() - sentAt) / 1000;
    table.style.setProperty('--span', span);
    table.querySelector('.length').textContent = duration(span);
  }, 500);
  return () => (sentAt = Date.now());
}

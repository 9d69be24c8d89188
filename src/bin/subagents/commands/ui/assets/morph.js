// Changes only what differs, so that focus, typing, a selection and a folded file all stay.
//
// An element with an id is the same thing for as long as it has that id. While the pointer is in a list that has
// `data-steady`, what leaves the list keeps its place as `gone`. With `data-steady="append"`, what is new comes last.

// These attributes are the person's or the script's, and not the server's.
const OWN_ATTRIBUTES = ['open', 'aria-busy', 'aria-disabled'];

export function morph(parent, fresh) {
  const isHeld = parent.matches('[data-steady]:hover');
  const oldById = new Map([...parent.children].filter((child) => child.id).map((child) => [child.id, child]));
  let wanted = [...fresh.childNodes];
  if (isHeld && parent.dataset.steady === 'append') wanted = inOldOrder(wanted, [...oldById.keys()]);
  const wantedIds = new Set(wanted.map((node) => node.id).filter(Boolean));

  let next = parent.firstChild;
  for (const node of wanted) {
    while (next?.id && !wantedIds.has(next.id)) next = retire(next, isHeld);
    const match = node.id ? oldById.get(node.id) : next;
    if (!match || match.nodeName !== node.nodeName || match.id !== node.id) {
      parent.insertBefore(node, next);
      continue;
    }
    while (next && next !== match && !wantedIds.has(next.id)) next = retire(next, isHeld);
    if (next === match) next = next.nextSibling;
    else parent.insertBefore(match, next);
    update(match, node);
  }
  while (next) next = retire(next, isHeld);
}

function inOldOrder(nodes, oldIds) {
  const place = (node) => (oldIds.includes(node.id) ? oldIds.indexOf(node.id) : oldIds.length);
  return nodes.toSorted((one, other) => place(one) - place(other));
}

// Gives the node after it.
function retire(node, isHeld) {
  const after = node.nextSibling;
  if (isHeld && node.id) {
    node.classList.add('gone');
    node.inert = true;
  } else {
    node.remove();
  }
  return after;
}

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (OWN_ATTRIBUTES.includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morph(old, fresh);
}

// The connection over which the server sends what has changed.

const RETRY_MS = 1000;

export function connect(onUpdate) {
  let current;

  function open() {
    current?.close();
    // Of a hidden page only the title is seen, so the server is spared its view.
    const url = new URL(document.hidden ? 'count' : location.pathname + location.search, document.baseURI);
    url.protocol = 'ws:';
    const socket = new WebSocket(url);
    current = socket;
    socket.onopen = () => showLink(true);
    socket.onmessage = (message) => onUpdate(JSON.parse(message.data));
    socket.onclose = () => {
      if (socket !== current) return;
      showLink(false);
      setTimeout(() => socket === current && open(), RETRY_MS);
    };
  }

  document.addEventListener('visibilitychange', open);
  open();
}

function showLink(isLive) {
  const link = document.getElementById('link');
  link.textContent = isLive ? 'live' : 'offline';
  link.className = link.textContent;
  document.getElementById('lost').hidden = isLive;
}

const pause = 500;
const maxShown = 1 << 20;

// Colours and cursor movements mean nothing here, and the other characters could disguise or reorder the text.
const escapes = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)/g;
const unfinishedEscape = /\x1b(?:\[[0-?]{0,32})?$|\r$/;
const controls = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

const readable = (text) => text.replace(escapes, "").replace(/\r\n?/g, "\n").replace(controls, "\ufffd");

// follow adds a task's output to its box, as text, until the attempt has ended or the box has gone.
export async function follow(box, wanted) {
  const decoder = new TextDecoder();
  let offset = Number(box.dataset.from), held = "", shown = 0;
  box.classList.toggle("cut", offset > 0);
  for (let first = true; box.isConnected; first = false) {
    const piece = first || wanted() ? await read(`${box.dataset.source}&offset=${offset}`) : null;
    if (piece) {
      const bytes = Uint8Array.from(atob(piece.data ?? ""), (c) => c.charCodeAt(0));
      const text = held + decoder.decode(bytes, { stream: !piece.ended });
      held = piece.ended ? "" : text.match(unfinishedEscape)?.[0] ?? "";
      shown = add(box, readable(text.slice(0, text.length - held.length)), shown);
      offset = piece.next;
      box.dataset.note = piece.expired ? "The output has passed its retention period." : piece.ended ? "It printed nothing." : "No output yet.";
      if (piece.ended) return;
    }
    await new Promise((wake) => setTimeout(wake, pause));
  }
}

async function read(url) {
  try {
    const reply = await fetch(url, { redirect: "error", signal: AbortSignal.timeout(15000) });
    return reply.ok ? await reply.json() : null;
  } catch {
    return null; // the page's own refresh says what is wrong
  }
}

function add(box, text, shown) {
  if (!text) return shown;
  const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 8;
  box.append(text);
  for (shown += text.length; shown > maxShown; box.classList.add("cut")) {
    const dropped = Math.min(shown - maxShown, box.firstChild.length);
    box.firstChild.deleteData(0, dropped);
    if (!box.firstChild.length) box.firstChild.remove();
    shown -= dropped;
  }
  if (atEnd) box.scrollTop = box.scrollHeight;
  return shown;
}

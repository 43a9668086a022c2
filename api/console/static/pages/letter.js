// One stored message, with its attempts and its payload as text, JSON or hex.
import { download, get, post, request } from '../api.js';
import { h, update } from '../dom.js';
import { count, moment, plural } from '../format.js';
import { indent } from '../json.js';
import { ask, button, facts, open, switcher, table, toast } from '../widgets.js';

// A browser lays out more than this slowly. The download has all of it.
const mostCharacters = 500_000;
const mostHexBytes = 64 * 1024;

const fromBase64 = text => Uint8Array.from(atob(text), character => character.charCodeAt(0));
const hex = (value, digits = 2) => value.toString(16).padStart(digits, '0');

// shown returns a part that the API gives as text or, if it is not UTF-8, in base64.
export function shown(holder, part) {
  const bytes = holder[`${part}Base64`];
  return bytes ? `0x${Array.from(fromBase64(bytes), byte => hex(byte)).join('')}` : holder[part];
}

function hexDump(bytes) {
  const lines = [];
  for (let offset = 0; offset < bytes.length; offset += 16) {
    const row = [...bytes.subarray(offset, offset + 16)];
    const text = row.map(byte => byte >= 0x20 && byte < 0x7f ? String.fromCharCode(byte) : '.').join('');
    lines.push(`${hex(offset, 8)}  ${row.map(byte => hex(byte)).join(' ').padEnd(47)}  ${text}`);
  }
  return lines.join('\n');
}

// views returns the forms that suit the body, the best first, each as {text, cut}.
function views({ body, bodyBase64, size }) {
  const bytes = bodyBase64 ? fromBase64(bodyBase64.slice(0, 4 * mostCharacters)) : new TextEncoder().encode(body?.slice(0, mostHexBytes));
  const clip = text => ({ text: text.slice(0, mostCharacters), cut: text.length > mostCharacters });
  const Hex = { text: hexDump(bytes.subarray(0, mostHexBytes)), cut: size > mostHexBytes };
  if (bodyBase64) return { Hex, Text: clip(new TextDecoder().decode(bytes)) };
  const plain = { Text: clip(body ?? ''), Hex };
  try {
    return plain.Text.cut ? plain : { JSON: clip(indent(body ?? '')), ...plain };
  } catch {
    return plain;
  }
}

function payload(letter) {
  const forms = views(letter);
  const element = h('.stack');
  const draw = name => update(element,
    h('.toolbar', h('h3', 'Body ', h('span.muted', letter.body == null && !letter.size ? 'null' : plural(letter.size, 'byte'))), switcher('Form', Object.keys(forms), name, draw)),
    h(name === 'Hex' ? 'pre.payload.hex' : 'pre.payload', { tabindex: 0 }, forms[name].text),
    forms[name].cut && h('p.hint', 'This is its beginning. The download has all of it.'));
  draw(Object.keys(forms)[0]);
  return element;
}

export function bodyPreview({ body, size }) {
  return body == null ? h('span.muted', size ? `binary, ${plural(size, 'byte')}` : 'none') : h('code.clamp', body.slice(0, 300));
}

// describeStored draws what dead letters and parked messages have in common, after their own facts.
export function describeStored(message, ownFacts) {
  const part = (label, name) => shown(message, name) && [label, h('code', shown(message, name))];
  return [
    message.cause && h('.notice.bad', h('div', h('strong', message.cause), message.detail && h('pre', message.detail))),
    facts([
      ...ownFacts, message.publishedAt && ['Published', moment(message.publishedAt)], ['Attempts', count(message.attempts)],
      part('Topic', 'topic'), part('Key', 'key'), part('Message id', 'messageId'), part('Content type', 'contentType'),
    ]),
    message.attemptLog.length > 0 && [h('h3', 'Last calls'), table([
      { title: 'Called', kind: 'tight', cell: ({ time }) => moment(time) },
      { title: 'Took', kind: 'number', cell: ({ duration }) => duration },
      { title: 'Answer', kind: 'wide', cell: ({ answer }) => answer },
    ], message.attemptLog)],
    message.headers.length > 0 && [h('h3', 'Headers'), h('pre.payload', message.headers.map(header => `${shown(header, 'name')}: ${shown(header, 'value') ?? ''}`).join('\n'))],
    payload(message),
  ];
}

export async function openLetter(page, letters, id) {
  const route = `${letters}/${id}`;
  const letter = await get(route);
  const finish = async text => {
    dialog.close();
    toast(text);
    await page.refresh();
  };
  const remove = () => ask({
    title: `Delete dead letter #${id}?`, text: 'It is deleted for good.', verb: 'Delete', danger: true,
    run: () => request('DELETE', route).then(() => finish('1 dead letter deleted')),
  });
  const dialog = open(`Dead letter #${id}`, h('.stack',
    describeStored(letter, [['Given up', moment(letter.time)]]),
    h('.actions.end',
      button('Delete', remove),
      button('Download', () => download(`${route}/body`, {}, `dead-letter-${id}.bin`)),
      button('Redrive', () => post(`${letters}/redrive`, { ids: [id] }).then(() => finish('The redrive has begun')), '.primary'))), '.large');
}

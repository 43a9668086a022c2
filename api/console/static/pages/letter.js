// One stored message, with its attempts and its payload as text, JSON or hex.
import { download, get, path, post, request } from '../api.js';
import { h, update } from '../dom.js';
import { count, moment, plural } from '../format.js';
import { indent } from '../json.js';
import { ask, button, facts, notice, open, switcher, table, toast } from '../widgets.js';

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

const clip = text => ({ text: text.slice(0, mostCharacters), cut: text.length > mostCharacters });

// views returns the forms that suit the body, the best first, each as {text, cut}.
function views({ body, bodyBase64, bodyText, size }) {
  const bytes = bodyBase64 ? fromBase64(bodyBase64.slice(0, 4 * mostCharacters)) : new TextEncoder().encode(body?.slice(0, mostHexBytes));
  const Hex = { text: hexDump(bytes.subarray(0, mostHexBytes)), cut: size > mostHexBytes };
  if (bodyBase64 && bodyText == null) return { Hex, Text: clip(new TextDecoder().decode(bytes)) };
  const text = bodyText ?? body ?? '';
  const plain = { Text: clip(text), Hex };
  try {
    return plain.Text.cut ? plain : { JSON: clip(indent(text)), ...plain };
  } catch {
    return plain;
  }
}

function payload(letter) {
  const forms = views(letter);
  const element = h('.stack');
  const draw = name => update(element,
    h('.toolbar', h('h3', 'Body ', h('span.muted', letter.body == null && !letter.size ? 'null' : plural(letter.size, 'byte'), letter.charset && ` of ${letter.charset}`)), switcher('Form', Object.keys(forms), name, draw)),
    h(name === 'Hex' ? 'pre.payload.hex' : 'pre.payload', { tabindex: 0 }, forms[name].text),
    (forms[name].cut || letter.truncated) && h('p.hint', 'This is its beginning.', !letter.truncated && letter.id && ' The download has all of it.'));
  draw(Object.keys(forms)[0]);
  return element;
}

export function bodyPreview({ body, bodyText = body, size }) {
  return bodyText == null ? h('span.muted', size ? `binary, ${plural(size, 'byte')}` : 'none') : h('code.clamp', bodyText.slice(0, 300));
}

// describeStored draws what every message has, after their own facts.
export function describeStored(message, ownFacts) {
  const part = (label, name) => shown(message, name) && [label, h('code', shown(message, name))];
  return [
    message.cause && h('.notice.bad', h('div', h('strong', message.cause), message.detail && h('pre', message.detail))),
    facts([
      ...ownFacts, message.publishedAt && ['Published', moment(message.publishedAt)], message.attempts != null && ['Attempts', count(message.attempts)],
      part('Topic', 'topic'), part('Key', 'key'), part('Message id', 'messageId'), part('Content type', 'contentType'),
      part('Content encoding', 'contentEncoding'),
    ]),
    message.headers.length > 0 && [h('h3', 'Headers'), h('pre.payload', message.headers.map(header => `${shown(header, 'name')}: ${shown(header, 'value') ?? ''}`).join('\n'))],
    payload(message),
    message.attemptLog?.length > 0 && [h('h3', 'Last calls'), table([
      { title: 'Called', kind: 'tight', cell: ({ time }) => moment(time) },
      { title: 'Took', kind: 'number', cell: ({ duration }) => duration },
      { title: 'Answer', kind: 'wide', cell: ({ answer }) => answer },
    ], message.attemptLog)],
  ];
}

export async function openLetter(page, id, number, showCorrection) {
  const letters = path`subscribers/${id}/dead-letters`;
  const route = letters + path`/${number}`;
  const letter = await get(route);
  const finish = async text => {
    dialog.close();
    toast(text);
    await page.refresh();
  };
  const remove = () => ask({
    title: `Delete dead letter #${number}?`, text: 'It is deleted for good.', verb: 'Delete', danger: true,
    run: () => request('DELETE', route).then(() => finish('1 dead letter deleted')),
  });
  const dialog = open(`Dead letter #${number}`, h('.stack',
    letter.redrive && notice('info', 'A running redrive has this letter. Wait for it, or cancel it, to do anything else with the letter.'),
    describeStored(letter, [['Given up', moment(letter.time)]]),
    h('.actions.end',
      !letter.redrive && button('Delete', remove),
      button('Download', () => download(`${route}/body`, {}, `dead-letter-${number}.bin`)),
      !letter.redrive && [
        button('Correct and resend', () => showCorrection(number).then(() => dialog.close())),
        button('Redrive', () => post(`${letters}/redrive`, { ids: [letter.id] }).then(() => finish('The redrive has begun')), '.primary'),
      ])), '.large');
  return dialog;
}

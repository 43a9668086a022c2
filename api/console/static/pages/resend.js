// Correcting a dead letter's body, with what the subscriber would make of it, and sending it again.
import { get, path, post } from '../api.js';
import { h, replace } from '../dom.js';
import { dropDraft, keepDraft, readDraft, restoredNotice } from '../drafts.js';
import { callOf } from '../editor/result.js';
import { plural, sentence } from '../format.js';
import { button, labelled, notice, open, toast } from '../widgets.js';

const pauseInTyping = 200;
const pollInterval = 250;

const toBase64 = file => new Promise((resolve, reject) => {
  const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result.split('base64,')[1] ?? ''), onerror: () => reject(reader.error) });
  reader.readAsDataURL(file);
});

// correct opens the dialog. A correction is {body} as text, or {bodyBase64} from a file.
export function correct(page, id, letter) {
  const name = `the corrected letter ${letter.id} of ${id}`;
  const original = letter.bodyText ?? letter.body ?? '';
  // A text area turns every line break into \n.
  const lineBreak = original.includes('\r\n') && !/(?<!\r)\n/.test(original) ? '\r\n' : '\n';
  let correction = readDraft(name) ?? { body: original };
  // reading ends once the file last chosen has been read.
  let timer, reading;
  const binary = letter.bodyBase64 && letter.bodyText == null;
  // The text area of a binary letter begins empty. Sent so, it would replace the original with nothing.
  const isMissing = ({ body }) => binary && body === '';

  const preview = h('.stack.trial', { role: 'status' });
  const outcome = h('.outcome', { role: 'alert' });
  const chosen = h('span.hint');
  // After the dialog was closed, the picker no longer names the file that the draft holds.
  const showChosen = ({ bodyBase64 }) => replace(chosen, bodyBase64 != null && `The ${plural(atob(bodyBase64).length, 'byte')} of the chosen file are sent.`);
  const show = async tried => {
    const result = !isMissing(tried) && await tryCorrection(id, letter, tried).catch(failure => notice('idle', `It could not be tried: ${failure.message}.`));
    if (tried !== correction) return;
    replace(preview, result);
    preview.classList.remove('stale');
  };
  const change = changed => {
    [correction, reading] = [changed, null];
    showChosen(changed);
    if (changed.body === original) dropDraft(name);
    else keepDraft(name, changed);
    replace(outcome);
    preview.classList.add('stale');
    clearTimeout(timer);
    timer = setTimeout(show, pauseInTyping, changed);
  };
  const text = h('textarea.code', { name: 'body', rows: 8, spellcheck: 'false', oninput() {
    file.value = '';
    change({ body: text.value.replaceAll('\n', lineBreak) });
  } });
  text.value = correction.body ?? '';
  const file = h('input', { type: 'file', onchange() {
    if (!file.files.length) return;
    text.value = '';
    // What is typed or chosen meanwhile takes the file's place.
    const read = reading = toBase64(file.files[0]).then(bodyBase64 => read === reading && change({ bodyBase64 }));
  } });
  const restored = h('div', readDraft(name) && restoredNotice(name, () => {
    [text.value, file.value] = [original, ''];
    replace(restored);
    change({ body: original });
  }));

  const send = async () => {
    while (reading) await reading;
    if (isMissing(correction)) return replace(outcome, notice('bad', 'Nothing was sent. Choose a file or type a body first. To send the original again, redrive it.'));
    const resend = await follow(id, await post(path`subscribers/${id}/dead-letters/${letter.id}/resend`, correction), dialog, outcome);
    if (resend.succeeded) {
      dropDraft(name);
      dialog.close();
      toast(`The corrected message was delivered, and dead letter #${letter.id} is removed`);
    } else if (resend.status !== 'running') {
      replace(outcome, notice('bad', h('div', h('strong', 'It was not delivered, and the dead letter stays'), h('pre', resend.answer ?? 'The resend was cancelled.'))));
    }
    await page.refresh();
  };
  const dialog = open(`Correct dead letter #${letter.id}`, h('.stack',
    restored,
    notice('bad', h('div', h('strong', letter.cause), letter.detail && h('pre', letter.detail))),
    labelled('Body', text, binary
      ? `The original is ${plural(letter.size, 'byte')} that are not text. Download and correct it, then choose the file.`
      : letter.charset && `It is sent in ${letter.charset}.`),
    labelled('Or a file with its exact bytes', [file, chosen]),
    h('.actions.end', h('span.hint', 'The original stays until this succeeds.'), button('Resend', send, '.primary')),
    outcome, preview), '.large');
  text.focus();
  showChosen(correction);
  show(correction);
  return dialog;
}

// follow returns the resend once it has ended, or the dialog is closed.
async function follow(id, resend, dialog, outcome) {
  const route = path`subscribers/${id}/redrives/${resend.id}`;
  const status = h('span');
  replace(outcome, notice('info', status, button('Cancel the resend', () => post(`${route}/cancel`), '.small')));
  while (resend.status === 'running' && dialog.open) {
    status.textContent = resend.waiting ? `It waits: ${resend.waiting}.` : 'Waiting for the handler…';
    await new Promise(resolve => setTimeout(resolve, pollInterval));
    resend = await get(route);
  }
  return resend;
}

// sampleOf is the message that a resend of the correction would deliver.
function sampleOf(letter, { body, bodyBase64 }) {
  const parts = ['messageId', 'topic', 'key', 'contentType'].flatMap(part => [part, `${part}Base64`]);
  const kept = Object.fromEntries([...parts, 'publishedAt', 'partition', 'offset'].map(part => [part, letter[part]]));
  if (body == null) return { ...kept, headers: letter.headers, contentEncoding: letter.contentEncoding, bodyBase64 };
  const headers = letter.headers.filter(({ name }) => name?.toLowerCase() !== 'content-encoding');
  return letter.charset ? { ...kept, headers, charset: letter.charset, bodyText: body } : { ...kept, headers, body };
}

async function tryCorrection(id, letter, correction) {
  const { results: [{ outcome, error, setting, call }] } = await post('subscribers/try', { subscriber: { id }, messages: [sampleOf(letter, correction)] });
  if (outcome === 'filtered') return notice('warn', 'The subscriber’s filter drops this body, so it would not be delivered.');
  if (error) return notice('bad', h('div', h('strong', setting ? `This body fails in ${setting}` : 'This body fails'), h('p', sentence(error))));
  return h('section.step', h('h3', `What the ${call.handler} handler will get`), callOf(call));
}

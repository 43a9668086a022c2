// Where the preview's messages come from: a peek at the broker, dead letters, or the user's own.
import { get, path, post } from '../api.js';
import { h, replace } from '../dom.js';
import { sentence } from '../format.js';
import { attempt, button, labelled, notice } from '../widgets.js';
import { showProblems } from './notes.js';

const positions = [['latest', 'The newest'], ['', 'What it would get next'], ['earliest', 'The oldest'], ['other', 'From a time or position…']];

// sourceOf changes with the settings that say which messages a subscriber reads.
export const sourceOf = ({ config }) => JSON.stringify([config?.$ref, config?.factory, config?.brokerConfig]);

// sources returns the controls. peeked and pasted get the messages.
export function sources(editor, { peeked, pasted }) {
  const said = h('.outcome', { 'aria-live': 'polite' });
  const other = h('input', { name: 'position', 'aria-label': 'Time or position', placeholder: 'such as 2030-01-31T08:00:00Z', hidden: true });
  const position = h('select', { name: 'which', 'aria-label': 'Which messages', onchange: () => { other.hidden = position.value !== 'other'; } },
    [...positions, ...editor.id ? [['letters', 'Its dead letters']] : []].map(([value, label]) => h('option', { value }, label)));
  const limit = h('select', { name: 'limit', 'aria-label': 'How many' }, [10, 25, 100].map(most => h('option', most)));

  const paste = pasteForm(pasted);

  function fail({ status, message, problems = [] }) {
    const isMarked = showProblems(editor.body, problems).length < problems.length;
    replace(said, notice('bad', isMarked ? 'Correct the marked settings first.' : sentence(message)));
    // These messages cannot be peeked at, so pasting one is the way on.
    if (status === 409) paste.open = true;
  }

  const action = (label, work, style = '') => h(`button${style}`, { type: 'button', onclick: event => attempt(event.currentTarget, work, fail) }, label);

  async function readLetters() {
    const route = path`subscribers/${editor.id}/dead-letters`;
    const listed = await get(route, { limit: limit.value });
    const letters = await Promise.all(listed.map(letter => letter.truncated ? get(`${route}/${letter.id}`) : letter));
    replace(said, !letters.length && notice('idle', 'It has no dead letters.'));
    if (letters.length) peeked(letters.map(({ id, time, cause, detail, attempts, redrive, attemptLog, ...message }) => message));
  }

  async function peek(wait) {
    if (position.value === 'letters') return readLetters();
    const subscriber = editor.read();
    const asked = { position: (other.hidden ? position.value : other.value.trim()) || undefined, limit: Number(limit.value), wait };
    const { results, peek: { live, note } = {} } = await post('subscribers/try', { subscriber, peek: asked, partial: true });
    const told = [!results.length && 'No message was found.', live && 'These are heard as they are published.', note && `${sentence(note)}.`].filter(Boolean);
    replace(said, told.length > 0 && notice('idle', h('div', told.join(' ')), live && action('Listen for 10 s', () => peek('10s'))));
    if (results.length) peeked(results.map(({ message }) => message), sourceOf(subscriber));
  }

  return [h('.peek', position, limit, action('Peek', () => peek(), '.primary'), other), said, paste];
}

function pasteForm(pasted) {
  const body = h('textarea.code', { name: 'sample', rows: 4, spellcheck: 'false', placeholder: '{"id": 7, "total": 120}' });
  const [key, topic] = ['sampleKey', 'sampleTopic'].map(name => h('input', { name, autocomplete: 'off' }));
  const headers = h('textarea', { name: 'sampleHeaders', rows: 1, spellcheck: 'false', placeholder: 'name: value' });
  const add = () => {
    const shared = { key: key.value || undefined, topic: topic.value || undefined, headers: readHeaders(headers.value) };
    pasted(bodiesOf(body.value).map(text => ({ ...shared, body: text })));
    body.value = '';
    details.open = false;
    details.firstChild.focus();
  };
  const details = h('details', h('summary', 'Paste a message'), h('.stack.paste',
    labelled('Body', body, 'JSON objects on lines of their own are several messages.'),
    h('.pair', labelled('Key', key), labelled('Topic', topic)), labelled('Headers', headers, 'One a line.'),
    h('.actions', button('Add', add))));
  return details;
}

function bodiesOf(text) {
  const lines = text.split('\n').filter(line => line.trim());
  return lines.length > 1 && lines.every(line => /^\{.*\}\s*$/.test(line)) ? lines : [text];
}

function readHeaders(text) {
  return text.split('\n').filter(line => line.trim()).map(line => {
    const [, name, value] = line.match(/^\s*([^:]+): ?(.*)$/) ?? [];
    if (!name) throw new Error('each line of the headers must be name: value');
    return { name, value };
  });
}

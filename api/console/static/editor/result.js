// One sample in the preview: the message, and each step of its way to the handler.
import { post } from '../api.js';
import { h, replace } from '../dom.js';
import { moment, sentence } from '../format.js';
import { indent, pretty } from '../json.js';
import { shown } from '../pages/letter.js';
import { ask, badge, button, notice } from '../widgets.js';
import { fateOf } from './tally.js';

const badges = {
  delivered: ['delivered', 'good'], passes: ['needs a handler', 'info'], filtered: ['dropped', 'idle'], deadLetter: ['dead letter', 'bad'], waits: ['waits', 'warn'],
};
const mostShown = 20_000;

// resultOf offers to send the message if it is given the subscriber that the result is about.
export function resultOf(result, { subscriber, remove }) {
  const { message, json, text, jsonKey, outcome, key, error, setting, call, outOfTime } = result;
  const decoded = json === undefined ? text : JSON.stringify(json);
  const answer = h('.outcome', { 'aria-live': 'polite' });
  return h(`details.result.${outcome ?? 'untold'}`, { 'data-key': message.messageId ?? shown(message, 'body')?.slice(0, 300) },
    h('summary',
      badge(...badges[fateOf(result)] ?? [outOfTime ? 'out of time' : 'not known', 'idle']),
      line(decoded ?? shown(message, 'body') ?? 'null'),
      call && line(`→ ${call.summary}`, '.muted'),
      call && call.body !== message.body && line(shown(call, 'body'), '.muted'),
      error && h('span.problem.clamp', error)),
    h('.stack',
      step('Message', pairs([
        ['id', shown(message, 'messageId')], ['topic', shown(message, 'topic')], ['key', shown(message, 'key')],
        ['time', message.publishedAt && moment(message.publishedAt)], ...headersOf(message),
      ]), block(message.bodyText ?? shown(message, 'body'))),
      decoded != null && indented(decoded) !== indented(message.body) && step('Decoded', block(decoded)),
      jsonKey != null && jsonKey !== message.key && step('Decoded key', block(pretty(jsonKey))),
      key && step('Kept in order by the key', block(key)),
      error && !outOfTime && step(setting ? `Fails in ${setting}` : 'Fails', h('p.problem', error)),
      call && step(`What the ${call.handler} handler gets`, callOf(call)),
      (result.truncated || message.truncated) && h('p.hint', message.truncated ? 'This is only the beginning of the message, so the whole may fare otherwise.' : 'A part was too large to show whole.'),
      answer,
      h('.actions',
        call && h('button.small.send', { type: 'button', disabled: !subscriber || message.truncated, onclick: event => send(subscriber, result, event.target.parentNode.previousSibling) }, 'Send it for real…'),
        button('Remove', remove, '.small.quiet'))));
}

const line = (text, style = '') => text != null && h(`code.line${style}`, text.slice(0, 300));
const step = (title, ...content) => h('section.step', h('h3', title), content);

const headersOf = ({ headers = [] }) => headers.map(header => [shown(header, 'name'), shown(header, 'value') ?? 'null']);

function indented(text) {
  try {
    return indent(text);
  } catch {
    return text;
  }
}

function block(text) {
  return text != null && h('pre.payload', { tabindex: 0 }, text.length > mostShown ? `${text.slice(0, mostShown)}…` : indented(text));
}

function pairs(all) {
  const given = all.filter(([, value]) => value != null);
  return given.length > 0 && h('dl.pairs', given.map(([name, value]) => [h('dt', name), h('dd', [value])]));
}

export function callOf(call) {
  const values = (call.values ?? []).map(({ name, type, value }) => [name, [value ?? h('i', 'NULL'), type && h('span.tag', type)]]);
  return [h('code', call.summary), call.statement !== call.summary && block(call.statement), block(shown(call, 'body')), pairs([['key', shown(call, 'key')], ...headersOf(call), ...values])];
}

// send calls the handler with the very subscriber and message that the dialog shows.
function send(subscriber, { message, call }, place) {
  return ask({
    title: 'Send this message for real?', verb: 'Send', danger: true,
    text: 'The handler is called once, and does whatever it does for a real message. The broker’s copy is not acknowledged, so a started subscriber may deliver it again.',
    fields: h('.step', callOf(call)),
    async run() {
      const { results: [{ answer, error }] } = await post('subscribers/try', { subscriber, messages: [message], send: true });
      replace(place, answerOf(answer ?? { cause: error }));
    },
  });
}

const answers = {
  done: ['good', 'The handler took it'], retry: ['warn', 'The call failed, and a subscriber would try again'],
  reject: ['bad', 'The handler rejected it'], unavailable: ['bad', 'The handler is not available'],
};

function answerOf({ outcome, cause, detail, duration }) {
  const [tone, text] = answers[outcome] ?? ['bad', 'It was not sent'];
  return notice(tone, h('div', h('strong', text), duration && h('span.tag', duration), h('p', sentence(cause)), detail && h('pre', detail)));
}

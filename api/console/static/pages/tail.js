// A live sample of a subscriber's messages, with what became of each.
import { path, readLines, withQuery } from '../api.js';
import { h, replace, update } from '../dom.js';
import { count, moment, plural, sentence } from '../format.js';
import { badge, button, empty, linkButton, notice, open, table } from '../widgets.js';
import { bodyPreview, describeStored, shown } from './letter.js';

const mostRows = 200;
const outcomes = {
  delivered: ['delivered', 'good'], filtered: ['filtered', 'idle'], failed: ['failed', 'warn'], parked: ['parked', 'warn'], deadLetter: ['dead letter', 'bad'],
};
const choices = [['', 'Every outcome'], ['delivered', 'Delivered'], ['filtered', 'Filtered'], ['failed,parked,deadLetter', 'In trouble']];

export function tail(page, id) {
  const [top, problems] = [h('header', { role: 'status' }), h('.notices')];
  const list = rowsOf(id, []);
  const nothing = empty('No message yet', 'Each message shows here when it is delivered, filtered, fails, is parked or becomes a dead letter.');
  let reading;

  const draw = (status, ending) => {
    const live = !reading.signal.aborted && !ending;
    update(top, h('h2', live ? liveTitle(status) : ending ? 'Ended' : 'Paused'),
      h('.actions', h('span.muted', totals(status)), live ? button('Pause', () => pause(status), '.small') : button('Resume', () => void start(), '.small')));
    update(problems,
      ending && notice('bad', sentence(ending)),
      live && status.note && notice('warn', sentence(status.note)),
      status.filterErrors > 0 && notice('warn', h('div', h('strong', `The filter failed on ${plural(status.filterErrors, 'message')}`), h('pre', status.filterError))));
  };
  const pause = status => {
    reading.abort();
    draw(status);
  };
  const add = messages => {
    const rows = list.tBodies[0];
    rows.prepend(...rowsOf(id, messages.slice(-mostRows).reverse()).tBodies[0].rows);
    while (rows.rows.length > mostRows) rows.lastChild.remove();
    [list.hidden, nothing.hidden] = [!rows.rows.length, rows.rows.length > 0];
  };
  const start = async () => {
    reading?.abort();
    reading = new AbortController();
    const signal = AbortSignal.any([reading.signal, page.signal]);
    const query = { filter: page.query.get('filter'), outcome: page.query.get('outcome') };
    let status = {}, ending = 'the API node went away';
    draw(status);
    try {
      for await (const lines of readLines(path`subscribers/${id}/tail`, query, signal)) {
        if (signal.aborted) return;
        add(lines.filter(({ type }) => type === 'message'));
        status = lines.findLast(({ type }) => type !== 'message') ?? status;
        draw(status);
      }
    } catch (failure) {
      ending = failure.message;
    }
    if (signal.aborted) return;
    // Asking again renews the sign-in, or says that the role is gone.
    if (status.reason === 'unauthorized') start();
    else draw(status, status.reason ? status.note : ending);
  };
  const narrow = event => {
    event.preventDefault();
    page.filter(Object.fromEntries(new FormData(form)));
    replace(list.tBodies[0]);
    add([]);
    start();
  };
  const form = h('form.query', { onsubmit: narrow },
    h('input.code', { name: 'filter', value: page.query.get('filter'), 'aria-label': 'Filter', placeholder: 'A filter, such as json.total > 100', spellcheck: 'false' }),
    h('select', { name: 'outcome', 'aria-label': 'Outcome', onchange: narrow },
      choices.map(([value, label]) => h('option', { value, selected: value === page.query.get('outcome') }, label))),
    h('button', 'Apply'));
  add([]);
  start();
  return [form, problems, h('section.card.tail', top, list, nothing)];
}

const liveTitle = ({ watching }) => watching ? `Watching ${plural(watching, 'replica')}` : 'Waiting for a replica';

function totals({ shown = 0, leftOut, unmatched }) {
  return [`${count(shown)} shown`, unmatched > 0 && `${count(unmatched)} did not match`, leftOut > 0 && `${count(leftOut)} left out`].filter(Boolean).join(' · ');
}

function rowsOf(id, messages) {
  return table([
    { title: 'Time', kind: 'tight', cell: message => button(new Date(message.time).toLocaleTimeString(undefined, { hourCycle: 'h23' }), () => openOutcome(id, message), '.link') },
    { title: 'Outcome', kind: 'tight', cell: ({ outcome }) => badge(...outcomes[outcome]) },
    { title: 'Key', cell: ({ orderingKey }) => orderingKey && h('code.clamp', orderingKey.slice(0, 100)) },
    { title: 'Body', kind: 'wide', cell: message => bodyPreview(message.decoded == null ? message : { body: message.decoded }) },
    { title: 'Answer', kind: 'wide', cell: ({ answer }) => answer && h('.clamp', answer.slice(0, 300)) },
  ], messages);
}

function openOutcome(id, message) {
  const where = withQuery(path`#/subscribers/${id}/find`, { id: shown(message, 'messageId') });
  open('Message', h('.stack',
    describeStored({ ...message, cause: message.answer && 'Last answer', detail: message.answer }, [
      ['Outcome', badge(...outcomes[message.outcome])], ['At', moment(message.time)], ['Worker', message.worker],
    ]),
    message.decoded != null && [h('h3', 'Decoded'), h('pre.payload', { tabindex: 0 }, message.decoded)],
    h('.actions.end', linkButton(where, 'Where is it now?'))), '.large');
}

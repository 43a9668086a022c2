// A subscriber's first tab: blocked messages, charts and counters.
import { get, path, withQuery } from '../api.js';
import { chart } from '../chart.js';
import { h } from '../dom.js';
import { count } from '../format.js';
import { now } from '../http.js';
import { isAdmin } from '../session.js';
import { button, card, facts, switcher, table } from '../widgets.js';
import { skip } from './operations.js';
import { openParked } from './parked.js';

const minute = 60_000;
const ranges = {
  'Live': { minutes: 5, step: 1 }, '1 hour': { minutes: 60, step: 1 }, '1 day': { minutes: 1440, step: 10 }, '7 days': { minutes: 10_080, step: 60 },
};
const counters = ['delivered', 'filtered', 'failures', 'deadLetters'];
const historyLifetime = 20_000;
// Workers report twice a second, so a rate between two readings would jitter.
const readingsPerRate = 3;

export function activity(page, id, read) {
  const rangeName = () => Object.hasOwn(ranges, page.query.get('range')) ? page.query.get('range') : 'Live';
  let readings = [], history;
  const load = async () => {
    const range = ranges[rangeName()];
    const found = await read();
    // After a pause, as in a hidden tab, the history knows better.
    if (now() - readings.at(-1)?.time > minute / 2) [readings, history] = [[], null];
    readings = [...readings.filter(({ time }) => time > now() - ranges.Live.minutes * minute), { ...found.state, time: now() }];
    // The live view needs the history only for the time before its own readings.
    if (history?.range !== range || range !== ranges.Live && now() - Date.parse(history.until) > historyLifetime) {
      const since = new Date(now() - range.minutes * minute).toISOString();
      history = { ...await get(path`subscribers/${id}/history`, { since, stepMinutes: range.step }), range };
    }
    return { found, history, live: range === ranges.Live ? livePoints(readings) : [] };
  };
  const draw = ({ found, history, live }) => [
    h('div', found.state.blocked.length > 0 && blocked(page, found)),
    h('.toolbar', counts(found), switcher('Period', Object.keys(ranges), rangeName(), range => page.filter({ range }))),
    charts(history, live, found.state),
  ];
  return { load, draw };
}

function livePoints(readings) {
  return readings.flatMap((reading, i) => {
    const first = readings[Math.max(i - readingsPerRate, 0)];
    const seconds = (reading.time - first.time) / 1000;
    return seconds < 1 ? [] : { time: reading.time, lag: reading.lag, ...rates(field => Math.max(reading[field] - first[field], 0), seconds) };
  });
}

const rates = (added, seconds) => Object.fromEntries(counters.map(field => [field, added(field) / seconds]));

// historyPoints draws each step as a level. A step that is left out was idle.
function historyPoints({ since, stepSeconds, throughput, until: readAt }, until) {
  const step = stepSeconds * 1000;
  const byTime = new Map(throughput.map(point => [Date.parse(point.time), point]));
  const end = Math.min(until, Date.parse(readAt));
  const points = [];
  for (let time = Math.floor(Date.parse(since) / step) * step; time < end; time += step) {
    const seconds = Math.max(Math.min(step, Date.parse(readAt) - time) / 1000, 1);
    const level = { lag: byTime.get(time)?.lag, ...rates(field => byTime.get(time)?.[field] ?? 0, seconds) };
    points.push({ ...level, time }, { ...level, time: Math.min(time + step, end) });
  }
  return points;
}

function charts(history, live, state) {
  const until = now();
  const since = until - history.range.minutes * minute;
  const points = [...historyPoints(history, live[0]?.time ?? until), ...live];
  if (!live.length) points.push({ ...points.at(-1), lag: state.lag, time: until });
  const shared = { since, until, points };
  return h('.charts',
    chart({ ...shared, title: 'Throughput', unit: '/s', least: 1, series: [
      { field: 'delivered', label: 'delivered', tone: 'info' }, { field: 'filtered', label: 'filtered', tone: 'idle' },
    ] }),
    chart({ ...shared, title: 'Lag', unit: '', least: 2, absent: 'No lag is reported', series: [{ field: 'lag', label: 'waiting', tone: 'info' }] }),
    chart({ ...shared, title: 'Failures', unit: '/s', least: 0.1, series: [
      { field: 'failures', label: 'attempts', tone: 'warn' }, { field: 'deadLetters', label: 'dead letters', tone: 'bad' },
    ] }));
}

function counts({ id, state }) {
  const letters = count(state.deadLetters);
  return facts([
    ['Delivered', count(state.delivered)],
    ['Filtered', count(state.filtered)],
    ['Failed attempts', count(state.failures)],
    ['Dead letters made', isAdmin() && state.deadLetters ? h('a', { href: path`#/subscribers/${id}/dead-letters` }, letters) : letters],
    state.parked > 0 && ['Parked', isAdmin() ? h('a', { href: path`#/subscribers/${id}/parked` }, count(state.parked)) : count(state.parked)],
    state.gaps > 0 && ['Gaps at the broker', count(state.gaps)],
    ['Workers', state.workers.length ? state.workers.map(worker => [h('a', { href: withQuery('#/', { worker }) }, worker), ' ']) : '–'],
  ]);
}

function blocked(page, { id, state }) {
  const more = state.blockedKeys > state.blocked.length && h('span.muted', `${count(state.blocked.length)} of ${count(state.blockedKeys)}`);
  const read = message => message.parked && button('Read', () => openParked(page, id, message.parked), '.small');
  return card('Blocked messages', more, h('.scrolling', { tabindex: 0, role: 'group', 'aria-label': 'Blocked messages' }, table([
    { title: 'Message', kind: 'title', cell: message => h('code.clamp', { title: message.id }, message.id) },
    isAdmin() && { title: 'Key', cell: ({ key }) => h('code.clamp', { title: key }, key) },
    isAdmin() && { title: 'Last answer', kind: 'wide', cell: ({ lastAnswer }) => h('.clamp', { title: lastAnswer }, lastAnswer) },
    { title: 'Age', kind: 'number', cell: ({ age }) => age },
    { title: 'Attempts', kind: 'number', cell: ({ attempts }) => count(attempts) },
    isAdmin() && { title: '', kind: 'controls', cell: message => [read(message), skip(page, id, message.id)] },
  ], state.blocked, message => message.id)));
}

// A subscriber's throughput, lag and failures over a period.
import { get, path } from '../api.js';
import { chart } from '../chart.js';
import { h } from '../dom.js';
import { count, rate } from '../format.js';
import { now } from '../http.js';

const minute = 60_000;
export const ranges = {
  'Live': { minutes: 5, step: 1, caption: 'in the last 5 minutes' },
  '1 hour': { minutes: 60, step: 1, caption: 'in the last hour' },
  '1 day': { minutes: 1440, step: 10, caption: 'in the last day' },
  '7 days': { minutes: 10_080, step: 60, caption: 'in the last 7 days' },
};
const counters = ['delivered', 'filtered', 'failures', 'deadLetters'];
const historyLifetime = 20_000;
// Workers report twice a second, so a rate between two readings would jitter.
const readingsPerRate = 3;

// recorder returns a function that takes each new state, and returns what charts draws.
export function recorder(id) {
  let readings = [], history;
  return async (state, range) => {
    // After a pause, as in a hidden tab, the history knows better.
    if (now() - readings.at(-1)?.time > minute / 2) readings = [];
    const hasMoved = [...counters, 'lag'].some(field => state[field] !== readings.at(-1)?.[field]);
    readings = [...readings.filter(({ time }) => time > now() - ranges.Live.minutes * minute), { ...state, time: now() }];
    if (hasMoved || history?.range !== range || now() - Date.parse(history.until) > historyLifetime) {
      const since = new Date(now() - range.minutes * minute).toISOString();
      history = { ...await get(path`subscribers/${id}/history`, { since, stepMinutes: range.step }), range };
    }
    return { state, history, live: range === ranges.Live ? livePoints(readings) : [] };
  };
}

const rates = (added, seconds) => Object.fromEntries(counters.map(field => [field, added(field) / seconds]));

function livePoints(readings) {
  return readings.flatMap((reading, i) => {
    const first = readings[Math.max(i - readingsPerRate, 0)];
    const seconds = (reading.time - first.time) / 1000;
    return seconds < 1 ? [] : { time: reading.time, lag: reading.lag, ...rates(field => Math.max(reading[field] - first[field], 0), seconds) };
  });
}

// countedPeriod is what the history's counts cover: they begin at a whole minute.
const countedPeriod = ({ since, until }) => [Math.floor(Date.parse(since) / minute) * minute, Date.parse(until)];

// historyPoints draws each step as a level. A step that is left out was idle.
function historyPoints(history, until) {
  const step = history.stepSeconds * 1000;
  const byTime = new Map(history.throughput.map(point => [Date.parse(point.time), point]));
  const [first, last] = countedPeriod(history);
  const end = Math.min(until, last);
  const points = [];
  for (let time = Math.floor(first / step) * step; time < end; time += step) {
    const seconds = Math.max((Math.min(time + step, last) - Math.max(time, first)) / 1000, 1);
    const level = { lag: byTime.get(time)?.lag, ...rates(field => byTime.get(time)?.[field] ?? 0, seconds) };
    points.push({ ...level, time }, { ...level, time: Math.min(time + step, end) });
  }
  return points;
}

export function charts({ state, history, live }) {
  const { range, throughput } = history;
  const until = now();
  const points = [...historyPoints(history, live[0]?.time ?? until), ...live];
  if (!live.length) points.push({ ...points.at(-1), lag: state.lag, time: until });
  const shared = { since: until - range.minutes * minute, until, points, caption: range.caption };

  const [first, last] = countedPeriod(history);
  const reading = ({ field, label, singular = label, tone }) => {
    const value = throughput.reduce((sum, point) => sum + point[field], 0);
    const note = live.length ? `${rate(live.at(-1)[field])} now` : `${rate(1000 * value / (last - first))} on average`;
    return { value, label: value === 1 ? singular : label, tone, note };
  };
  const rateChart = (title, ...series) => chart({ ...shared, title, series, isRate: true, readings: series.map(reading) });
  // A backlog may come and go between two readings, which only the history then knows.
  const lags = [...throughput, ...points].map(({ lag }) => lag).filter(lag => lag != null);
  return h('.charts',
    rateChart('Throughput', { field: 'delivered', label: 'delivered', tone: 'info' }, { field: 'filtered', label: 'filtered', tone: 'idle' }),
    chart({
      ...shared, title: 'Lag', absent: 'No lag is reported', series: [{ field: 'lag', label: 'waiting', tone: 'info' }],
      readings: [{ value: state.lag, label: 'waiting now', tone: 'info', note: `${count(lags.length ? Math.max(...lags) : null)} at most` }],
    }),
    rateChart('Failures',
      { field: 'failures', label: 'attempts', singular: 'attempt', tone: 'warn' },
      { field: 'deadLetters', label: 'dead letters', singular: 'dead letter', tone: 'bad' }));
}

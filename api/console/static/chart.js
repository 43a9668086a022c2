import { h, svg } from './dom.js';
import { brief, count, dateTime, rate, rateUnit } from './format.js';

const [width, height] = [600, 100];

// roundUp returns the next number that halves well.
function roundUp(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * [1, 2, 4, 6, 8, 10].find(step => step * magnitude >= value);
}

function clock(time, period) {
  const day = 86_400_000;
  const parts = period > 2 * day
    ? { month: 'short', day: 'numeric' }
    : { weekday: period >= day ? 'short' : undefined, hour: '2-digit', minute: '2-digit', hourCycle: 'h23' };
  return new Date(time).toLocaleString(undefined, parts);
}

// stretches splits the points where the field is not known, so that no line claims to know.
function stretches(points, field) {
  const found = [[]];
  for (const point of points) {
    if (point[field] == null) found.push([]);
    else found.at(-1).push(point);
  }
  return found.filter(stretch => stretch.length);
}

// chart draws series, each {field, label, tone}, of points that have a time and
// those fields, oldest first. With isRate the fields are counts a second. The
// readings, each {value, label, note, tone}, stand above it. Pointing at it or
// tapping it reads out a point.
export function chart({ title, caption, readings, series, points, since, until, isRate, absent }) {
  const period = until - since;
  const peak = Math.max(0, ...series.flatMap(({ field }) => points.map(point => point[field] ?? 0)));
  const { seconds, unit } = isRate ? rateUnit(peak) : { seconds: 1, unit: '' };
  const shown = isRate ? rate : count;
  const top = roundUp(Math.max(peak * seconds, 2));
  const x = point => (width * Math.max(point.time - since, 0) / period).toFixed(1);
  const y = value => (height * (1 - value * seconds / top)).toFixed(1);

  const tell = (event, text) => { event.currentTarget.closest('figure').querySelector('.tip').dataset.text = text; };
  const readOut = event => {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    const time = since + period * (event.clientX - left) / width;
    const nearest = points.findLast(point => point.time <= time);
    tell(event, nearest ? [dateTime(time), ...series.map(({ field, label }) => `${shown(nearest[field])} ${label}`)].join('\n') : '');
  };
  // A finger leaves as it lifts, and what it tapped must stay readable.
  const leave = event => event.pointerType === 'mouse' && tell(event, '');
  const lines = series.flatMap(({ field, tone }) => stretches(points, field).map(drawn => {
    const line = drawn.map(point => `${x(point)},${y(point[field])}`).join(' ');
    return svg('g', { class: tone },
      svg('polygon', { points: `${x(drawn[0])},${height} ${line} ${x(drawn.at(-1))},${height}` }),
      svg('polyline', { points: line }));
  }));
  return h('figure.card.chart',
    h('figcaption', h('h2', title, ' ', h('span.muted', caption)), h('.readings', readings.map(({ value, label, note, tone }) =>
      h(`span.reading.${tone}`, h('b', count(value)), ' ', label, h('span.hint', note))))),
    h('.plot',
      h('.scale', { 'aria-hidden': 'true' }, h('span', brief(top), unit), h('span', brief(top / 2)), h('span', 0)),
      svg('svg', {
        viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: 'none', role: 'img', onpointerdown: readOut, onpointermove: readOut, onpointerleave: leave,
        'aria-label': `${title} since ${dateTime(since)}; at most ${shown(peak)}`,
      }, [0, height / 2, height].map(level => svg('line', { x1: 0, x2: width, y1: level, y2: level })), lines.reverse()),
      h('.tip', { 'data-key': caption }),
      !lines.length && h('p.absent', absent),
      h('.times', { 'aria-hidden': 'true' }, [since, since + period / 2, until].map(time => h('span', clock(time, period))))));
}

import { h } from './dom.js';
import { now } from './http.js';

const whole = new Intl.NumberFormat('en');
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = value => value == null ? '–' : whole.format(value.rawJSON ?? value);
export const brief = value => value == null ? '–' : short.format(value);
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;
export const sentence = text => text ? text[0].toUpperCase() + text.slice(1) : '';

const mostListed = 50;

export const listed = names => names.slice(0, mostListed).join(', ') + (names.length > mostListed ? ` and ${count(names.length - mostListed)} more` : '');

const units = [{ seconds: 1, unit: 's' }, { seconds: 60, unit: 'min' }, { seconds: 3600, unit: 'h' }, { seconds: 86_400, unit: 'd' }];

// rateUnit is the shortest time in which at least one comes, so that no slow rate reads as zero.
export function rateUnit(perSecond) {
  const { seconds, unit } = perSecond ? units.find(({ seconds }) => perSecond * seconds >= 1) ?? units.at(-1) : units[0];
  return { seconds, unit: `/${unit}` };
}

export function rate(perSecond) {
  const { seconds, unit } = rateUnit(perSecond);
  return perSecond == null ? '–' : brief(perSecond * seconds) + unit;
}

// span gives the two largest units, as in 1 h 58 min.
export function span(milliseconds) {
  const total = Math.max(Math.floor(milliseconds / 1000), 0);
  const largest = Math.max(units.findLastIndex(({ seconds }) => total >= seconds), 0);
  const [large, small] = [units[largest], units[largest - 1]];
  const rest = small && Math.floor(total % large.seconds / small.seconds);
  return `${Math.floor(total / large.seconds)} ${large.unit}${rest ? ` ${rest} ${small.unit}` : ''}`;
}

export const timeZone = () => Intl.DateTimeFormat().resolvedOptions().timeZone;

export const dateTime = time => new Date(time).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'medium', hourCycle: 'h23' });

export const moment = time => h('time', { datetime: time, title: time }, dateTime(time));
export const ago = time => h('time', { datetime: time, title: dateTime(time) }, `${span(now() - Date.parse(time))} ago`);

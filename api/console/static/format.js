import { h } from './dom.js';
import { now } from './http.js';

const whole = new Intl.NumberFormat('en');
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = value => value == null ? '–' : whole.format(value.rawJSON ?? value);
export const brief = value => value == null ? '–' : short.format(Math.round(value * 100) / 100);
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;
export const sentence = text => text ? text[0].toUpperCase() + text.slice(1) : '';

const spans = [[86400, 'd'], [3600, 'h'], [60, 'min'], [1, 's']];

export function span(milliseconds) {
  const seconds = Math.max(milliseconds / 1000, 0);
  const [size, unit] = spans.find(([size]) => seconds >= size) ?? spans.at(-1);
  return `${Math.floor(seconds / size)} ${unit}`;
}

export const dateTime = time => new Date(time).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'medium', hourCycle: 'h23' });

export const moment = time => h('time', { datetime: time, title: time }, dateTime(time));
export const ago = time => h('time', { datetime: time, title: dateTime(time) }, `${span(now() - Date.parse(time))} ago`);

import { path } from '../api.js';
import { h } from '../dom.js';
import { listed, plural } from '../format.js';
import { button, notice } from '../widgets.js';
import { askWithPreview } from './consent.js';

export const drain = (page, name) => button('Drain', () => askWithPreview({
  route: path`workers/${name}/drain`,
  question: ({ stopping }) => ({ title: `Drain ${name}?`, verb: 'Drain', danger: stopping.length > 0, text: 'It takes no subscriber until you undrain it.' }),
  describe: ({ moving, stopping }) => [
    stopping.length > 0 && notice('bad', h('div', h('strong', `${plural(stopping.length, 'subscriber')} will stop`), causes(stopping))),
    moving.length > 0 && h('p', h('b', `${plural(moving.length, 'subscriber')} will move to other workers: `), listed(moving)),
    !stopping.length && !moving.length && h('p.muted', 'It runs none now.'),
  ],
  done: () => page.refresh(),
}));

function causes(stopping) {
  const byMissing = Map.groupBy(stopping, ({ missing }) => missing.join(', '));
  return [...byMissing].map(([missing, group]) =>
    h('p', listed(group.map(({ id }) => id)), ': ', missing ? ['another worker would need ', h('code', missing), '.'] : 'no other worker is active.'));
}

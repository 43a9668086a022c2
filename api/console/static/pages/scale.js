// The button that changes a subscriber's number of replicas.
import { path, request } from '../api.js';
import { h } from '../dom.js';
import { plural } from '../format.js';
import { ask, button, labelled, toast, toneOf } from '../widgets.js';

export const scale = (page, { id, replicas = 1, maxReplicas, state }) => button('Scale', () => ask({
  title: `Scale ${id}`, verb: 'Scale',
  text: `It has ${plural(state.replicas, 'replica')}. Those that stay go on without a restart, and take over the messages of those that are removed.`,
  fields: labelled('Replicas',
    h('input', { name: 'replicas', type: 'number', min: 1, max: maxReplicas ?? 256, step: 1, required: true, value: state.replicas }),
    maxReplicas
      ? `The fleet keeps it between ${replicas} and ${maxReplicas}. This number becomes the lower bound.`
      : 'If a file describes this subscriber, change it there too, or the next import sets it back.'),
  async run(given) {
    const { body: scaled } = await request('PUT', path`subscribers/${id}/scale`, { body: { replicas: Number(given.replicas) } });
    toast(`${id} has ${plural(scaled.state.replicas, 'replica')}`, toneOf(scaled.state.phase));
    await page.refresh();
  },
}));

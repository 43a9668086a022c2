package delivery

import (
	"github.com/cespare/xxhash/v2"

	"subfleet/message"
	"subfleet/spec"
)

// keyHash stands for a key, which spares each message a copy of it. Two keys
// with one hash would only share a queue, which keeps the order of both.
// Parked messages are stored with it, so the function must never change.
type keyHash uint64

func hashKey(key string) keyHash { return keyHash(xxhash.Sum64String(key)) }

func (f *Feed) hashBrokerKey(msg *message.Message) keyHash {
	switch {
	case msg.Key != nil:
		return keyHash(xxhash.Sum64(msg.Key))
	case f.ByPartition:
		return hashKey(msg.Topic) + 1 + keyHash(msg.Position.Partition)
	}
	return hashKey(msg.Topic)
}

// keyName is an item's key as users see it.
func (f *Feed) keyName(it *item) string {
	e := f.engine
	if it.key != "" || e.Steps.Key != nil || e.Settings.Ordering != spec.OrderByKey {
		return it.key
	}
	return it.KeyName(f.ByPartition)
}

package delivery

import (
	"hash/maphash"
	"strconv"

	"subfleet/message"
	"subfleet/spec"
)

// keyHash stands for a key, which spares each message a copy of it. Two keys
// with one hash would only share a queue, which keeps the order of both.
type keyHash uint64

var keySeed = maphash.MakeSeed()

func hashKey(key string) keyHash { return keyHash(maphash.String(keySeed, key)) }

func (f *Feed) hashBrokerKey(msg *message.Message) keyHash {
	switch {
	case msg.Key != nil:
		return keyHash(maphash.Bytes(keySeed, msg.Key))
	case f.ByPartition:
		return hashKey(msg.Topic) + 1 + keyHash(msg.Receipt.Partition)
	}
	return hashKey(msg.Topic)
}

// keyName is an item's key as users see it.
func (e *Engine) keyName(it *item) string {
	switch {
	case it.key != "" || e.Steps.Key != nil || e.Settings.Ordering != spec.OrderByKey:
		return it.key
	case it.Key != nil:
		return string(it.Key)
	case it.log.feed.ByPartition:
		return it.Topic + " #" + strconv.Itoa(int(it.Receipt.Partition))
	}
	return it.Topic
}

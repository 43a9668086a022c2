package message

import "strconv"

// KeyName is what the message is ordered by, as users see it, where neither the
// subscriber nor its handler gives it a key.
func (m *Message) KeyName(byPartition bool) string {
	switch {
	case m.Key != nil:
		return string(m.Key)
	case byPartition:
		return m.Topic + " #" + strconv.Itoa(int(m.Position.Partition))
	}
	return m.Topic
}

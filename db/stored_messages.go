package db

import (
	"time"

	"subfleet/message"
)

// StorableTime leaves out a time that a producer set beyond what PostgreSQL
// and JSON can hold, which must not keep the message from being stored.
func StorableTime(at time.Time) *time.Time {
	if at.IsZero() || at.Year() < 1 || at.Year() > 9998 {
		return nil
	}
	return &at
}

// PackPosition lays a position out as the columns log_partition and log_offset hold it.
func PackPosition(position message.Position) (partition *int32, offset *int64) {
	if !position.Known {
		return nil, nil
	}
	return &position.Partition, &position.Offset
}

// UnpackPosition reverses PackPosition.
func UnpackPosition(partition *int32, offset *int64) message.Position {
	if partition == nil || offset == nil {
		return message.Position{}
	}
	return message.Position{Partition: *partition, Offset: *offset, Known: true}
}

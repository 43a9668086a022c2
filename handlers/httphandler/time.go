package httphandler

import (
	"bytes"
	"strconv"
	"time"
)

// timeWriter writes times as time.RFC3339Nano does in UTC. It keeps the date and
// clock of the last one, which a busy subscriber's next message shares.
type timeWriter struct {
	second int64
	text   []byte
}

func (w *timeWriter) append(dst []byte, t time.Time) []byte {
	if second := t.Unix(); second != w.second || w.text == nil {
		w.second, w.text = second, time.Unix(second, 0).UTC().AppendFormat(w.text[:0], time.RFC3339)
		w.text = w.text[:len(w.text)-len("Z")]
	}
	dst = append(dst, w.text...)
	if fraction := t.Nanosecond(); fraction != 0 {
		// The leading 1 keeps the zeros after it, and becomes the point.
		point := len(dst)
		dst = strconv.AppendInt(dst, int64(1e9+fraction), 10)
		dst[point] = '.'
		dst = bytes.TrimRight(dst, "0")
	}
	return append(dst, 'Z')
}

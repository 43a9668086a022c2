package wire

import "time"

// BusQueue is what waits for one client or subscriber on one topic.
type BusQueue struct {
	ID          int32      `json:"id"`
	Topic       string     `json:"topic"`
	Client      string     `json:"client,omitempty"`
	Subscriber  string     `json:"subscriber,omitempty"`
	Status      string     `json:"status" enum:"live,expired,suspended,abandoned"`
	Depth       int64      `json:"depth" doc:"Copies that wait or are being delivered."`
	MaxMessages int64      `json:"maxMessages"`
	ExpiresAt   *time.Time `json:"expiresAt,omitempty"`
	Callback    string     `json:"callback,omitempty"`
}

// BusPurge is the outcome of emptying a queue.
type BusPurge struct {
	Removed int64 `json:"removed"`
}

// BusReceipt is the answer to a publish.
type BusReceipt struct {
	ID     string `json:"id,omitempty" doc:"The message's id. Left out if nobody subscribes, since nothing is stored then."`
	Copies int    `json:"copies" doc:"How many queues got it."`
}

package jetstream

import (
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
)

// FuzzParseDelivery holds our parser, which allocates nothing, to the library's.
func FuzzParseDelivery(f *testing.F) {
	f.Add("$JS.ACK.stream.consumer.1.20.3.1769846400000000000.5")
	f.Add("$JS.ACK.domain.account.stream.consumer.1.20.3.1769846400000000000.5")
	f.Add("$JS.ACK._.account.stream.consumer.1.20.3.1769846400000000000.5.token")
	f.Add("$JS.ACK.stream.consumer.1")
	f.Fuzz(func(t *testing.T, subject string) {
		got, err := parseDelivery(subject)
		want, theirErr := (&nats.Msg{Reply: subject, Sub: new(nats.Subscription)}).Metadata()
		if theirErr != nil {
			return
		}
		// The library takes what is no number for zero.
		if want.NumDelivered*want.Sequence.Stream*want.Sequence.Consumer*want.NumPending*uint64(want.Timestamp.UnixNano()) == 0 {
			return
		}
		require.NoError(t, err)
		require.Equal(t, delivery{want.NumDelivered, want.Sequence.Stream, want.Sequence.Consumer, uint64(want.Timestamp.UnixNano()), want.NumPending}, got)
	})
}

package drivers

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestConnectFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var discarded []string
		try := func(addresses ...string) (string, time.Duration, error) {
			var endpoints []Endpoint
			for _, address := range addresses {
				endpoints = append(endpoints, Endpoint{Address: address})
			}
			began := time.Now()
			conn, err := ConnectFirst(t.Context(), Env{}, endpoints, func(ctx context.Context, e Endpoint) (string, error) {
				switch e.Address {
				case "frozen":
					<-ctx.Done()
					return "", ctx.Err()
				case "down":
					return "", errors.New("refused")
				case "late":
					<-ctx.Done()
				}
				return e.Address, nil
			}, func(conn string) { discarded = append(discarded, conn) })
			return conn, time.Since(began), err
		}

		conn, took, err := try("down", "frozen", "late", "up", "spare")
		require.NoError(t, err)
		assert.Equal(t, "up", conn)
		assert.Equal(t, 2*nextEndpointAfter, took)
		assert.Equal(t, []string{"late"}, discarded)

		_, _, err = try("down", "frozen")
		assert.EqualError(t, err, "connecting to down: refused; connecting to frozen: context deadline exceeded")
	})
}

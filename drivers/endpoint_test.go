package drivers_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/internal/setting"
)

var schemes = drivers.Schemes{{Name: "amqp", Port: 5672, Path: true}, {Name: "tls", Port: 5671, TLS: true}}

func TestEndpoints(t *testing.T) {
	endpoints, err := drivers.Connection{}.Endpoints(schemes)
	require.NoError(t, err)
	assert.Equal(t, []drivers.Endpoint{{Scheme: "amqp", Address: "localhost:5672"}}, endpoints)

	connection := drivers.Connection{URLs: []setting.URL{"AMQP://u:p%23@[::1]:1/a%2Fb", "tls://h"}}
	endpoints, err = connection.Endpoints(schemes)
	require.NoError(t, err)
	assert.Equal(t, drivers.Endpoint{Scheme: "amqp", Address: "[::1]:1", Path: "/a/b", Username: "u", Password: "p#"}, endpoints[0])
	assert.Equal(t, "h:5671", endpoints[1].Address)
	assert.Equal(t, "h", endpoints[1].TLS.ServerName)

	connection.Password, connection.TLS = "field", &setting.TLS{ServerName: "named"}
	endpoints, err = connection.Endpoints(schemes)
	require.NoError(t, err)
	assert.Equal(t, "u:field", endpoints[0].Username+":"+string(endpoints[0].Password))
	assert.Equal(t, "named", endpoints[0].TLS.ServerName)
}

func TestBadURLsAreRefusedWithoutBeingQuoted(t *testing.T) {
	for _, url := range []setting.URL{
		"", "hush:5672", "u:hush@h", "http://u:hush@h", "amqp://", "amqp://u:hush@", "amqp://u:hush#x@h", "amqp://u:12#hush@h",
		"amqp://u:12/hush@h", "amqp://u:12?hush@h", "amqp://u:%hush@h", "amqp://h:0", "amqp://h:70000", "amqp://a,b",
		"amqp://h?password=hush", "tls://h/hush",
	} {
		connection := drivers.Connection{URLs: []setting.URL{"amqp://u:" + setting.Mask + "@h", url}}
		problems := connection.CheckURLs(schemes)
		require.Len(t, problems, 1, "%s", string(url))
		assert.Equal(t, "urls[1]", problems[0].Path)
		_, err := connection.Endpoints(schemes)
		code, _ := drivers.Classify(err)
		assert.Equal(t, drivers.CodeInvalidConnection, code)
		assert.NotContains(t, problems.Error()+err.Error(), "hush")
	}
}

func TestSilentHostLeavesTimeForTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
		defer cancel()
		connect := func(ctx context.Context, endpoint drivers.Endpoint) (string, error) {
			switch endpoint.Address {
			case "silent":
				<-ctx.Done()
			case "closed":
				return "", errors.New("refused")
			}
			return endpoint.Address, ctx.Err()
		}
		got, err := drivers.ConnectAny(ctx, []drivers.Endpoint{{Address: "silent"}, {Address: "good"}}, connect)
		require.NoError(t, err)
		assert.Equal(t, "good", got)
		_, err = drivers.ConnectAny(ctx, []drivers.Endpoint{{Address: "closed"}, {Address: "silent"}}, connect)
		assert.EqualError(t, err, "connecting to closed: refused; to silent: context deadline exceeded")
	})
}

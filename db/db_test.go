package db_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"subfleet/db"
)

func TestConnectRefusesAPasswordThatEndsTheHost(t *testing.T) {
	for _, password := range []string{"57/word", "57#word", "57?word", "p@ss/word", "57#wo=rd"} {
		_, err := db.Connect(t.Context(), "postgres://app:"+password+"@127.0.0.1/name", 1)
		require.ErrorContains(t, err, "percent-encoded", password)
	}
	pool, err := db.Connect(t.Context(), "postgres://app:p@ss@127.0.0.1/name?user=app@server", 1)
	require.NoError(t, err)
	pool.Close()
}

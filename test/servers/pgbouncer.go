package servers

import (
	"fmt"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
)

// ThroughPgBouncer returns the URL of the same database behind a pooler in that mode.
func ThroughPgBouncer(t T, direct, mode string) string {
	database, err := url.Parse(direct)
	check(t, err)
	password, _ := database.User.Password()
	port := FreePort(t)
	config := filepath.Join(Dir(t, "pgbouncer"), "pgbouncer.ini")
	check(t, os.WriteFile(config, fmt.Appendf(nil,
		"[databases]\n* = host=%s port=%s user=%s password=%s\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %d\nunix_socket_dir =\nauth_type = any\npool_mode = %s\n",
		database.Hostname(), database.Port(), database.User.Username(), password, port, mode), 0o600))
	args := []string{config}
	if current, err := user.Current(); err == nil && current.Uid == "0" {
		args = append(args, "--user", "nobody")
	}
	Run(t, Command{Path: Program(t, "pgbouncer"), Args: args, Ready: "process up"})

	database.Host = fmt.Sprint("127.0.0.1:", port)
	return database.String()
}

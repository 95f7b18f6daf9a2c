package child

import (
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
)

// Address returns a free loopback address for a child. It prefers the one recorded in dir/name.address,
// so that kubeconfigs stay valid over a restart.
func Address(dir, name string) (string, error) {
	file := filepath.Join(dir, name+".address")
	last, _ := os.ReadFile(file)
	address := string(last)
	for range 100 {
		if host, _, _ := net.SplitHostPort(address); host == "127.0.0.1" {
			if listener, err := net.Listen("tcp", address); err == nil {
				return address, errors.Join(listener.Close(), os.WriteFile(file, []byte(address), 0o600))
			}
		}
		// Below the ephemeral range, so that no outgoing connection takes the port before the child does.
		address = "127.0.0.1:" + strconv.Itoa(15000+rand.IntN(15000))
	}
	return "", errors.New("no free loopback port between 15000 and 30000")
}

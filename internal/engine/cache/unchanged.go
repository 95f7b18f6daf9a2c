package cache

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"

	"github.com/flyball-io/flyball/internal/engine/kind"
)

// CheckVariable names the environment variable with which tests turn on a check that no cached object is changed.
// A store then ends the process if an object that leaves it, or is in it when it stops, is not as it was stored.
const CheckVariable = "FLYBALL_TEST_CHECK_CACHE"

// ChangedMessage is in what the store then prints.
const ChangedMessage = "a cached object was changed"

// checksums holds a checksum of each object in a store. It is nil, and does nothing, unless the check is on.
type checksums map[kind.Object][sha256.Size]byte

func newChecksums() checksums {
	if os.Getenv(CheckVariable) == "" {
		return nil
	}
	return checksums{}
}

// replace verifies and forgets old, and remembers current. Either may be nil.
func (c checksums) replace(old, current kind.Object) {
	if c == nil {
		return
	}
	if old != nil {
		c.verify(old)
		delete(c, old)
	}
	if current != nil {
		c[current] = checksum(current)
	}
}

func (c checksums) verifyAll() {
	for obj := range c {
		c.verify(obj)
	}
}

// verify does not quote the object, which may be a Secret. It cannot panic, since its caller may hold the store's lock.
func (c checksums) verify(obj kind.Object) {
	if checksum(obj) != c[obj] {
		fmt.Fprintf(os.Stderr, "%s: %T %s/%s\n", ChangedMessage, obj, obj.GetNamespace(), obj.GetName())
		os.Exit(1)
	}
}

func checksum(obj kind.Object) [sha256.Size]byte {
	encoded, _ := json.Marshal(obj) // What was decoded from the API server's answer can be encoded.
	return sha256.Sum256(encoded)
}

// Package history names and keeps the revisions of a workload's pod template.
package history

import (
	"hash/fnv"
	"strconv"

	"k8s.io/apimachinery/pkg/util/rand"
)

// Hash tells one revision from another in names and labels. It is only for new revisions: existing ones
// are found by comparing templates. For a StatefulSet it gives what kube-controller-manager would.
func Hash(data []byte, collisions int32) string {
	sum := fnv.New32()
	sum.Write(data)
	sum.Write([]byte(strconv.Itoa(int(collisions))))
	return rand.SafeEncodeString(strconv.FormatUint(uint64(sum.Sum32()), 10))
}

package kind

import (
	"bytes"
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"
)

// sieve says, by field number, what to do with a protobuf message's fields: drop the field if its entry is nil, and
// otherwise sift the message in it. Fields with no entry stay.
type sieve map[protowire.Number]sieve

var (
	// Image, command, args, env, volumeMounts, three probes, lifecycle, securityContext, envFrom and three policies.
	containerSieve = sieve{2: nil, 3: nil, 4: nil, 7: nil, 9: nil, 10: nil, 11: nil, 22: nil, 12: nil, 15: nil, 19: nil, 13: nil, 14: nil, 20: nil}
	// LastState, image, imageID, containerID, started, volumeMounts and user.
	containerStatusSieve = sieve{3: nil, 6: nil, 7: nil, 8: nil, 9: nil, 12: nil, 13: nil}
	podSieve             = sieve{
		1: {17: nil}, // managedFields
		// Projected volumes' sources, securityContext, containers and initContainers.
		2: {1: {2: {26: {1: nil}}}, 14: nil, 2: containerSieve, 20: containerSieve},
		3: {8: containerStatusSieve, 10: containerStatusSieve},
	}
)

// An answer in protobuf is a magic number, and an envelope with the kind and then the object.
const magic = "k8s\x00"

var envelopes = []struct {
	start []byte
	sieve sieve
}{
	{[]byte(magic + "\n\t\n\x02v1\x12\x03Pod"), sieve{2: podSieve}},
	{[]byte(magic + "\n\r\n\x02v1\x12\x07PodList"), sieve{2: {2: podSieve}}},
}

// Sift cuts from an encoded pod or list of pods, in place, most of what a Trimmer would drop, so that it is never decoded.
// Any other answer stays as it is.
func Sift(answer []byte) []byte {
	for _, e := range envelopes {
		if bytes.HasPrefix(answer, e.start) {
			return e.sieve.sift(answer[:len(magic)], answer[len(magic):])
		}
	}
	return answer
}

// sift appends what stays of the message. It never writes past what it has read, so both may share an array.
func (s sieve) sift(kept, message []byte) []byte {
	for len(message) > 0 {
		number, form, size := protowire.ConsumeField(message)
		if size < 0 {
			break // The decoder reports it.
		}
		switch inner, listed := s[number]; {
		case !listed:
			kept = append(kept, message[:size]...)
		case inner != nil && form == protowire.BytesType:
			_, _, tagSize := protowire.ConsumeTag(message)
			body, _ := protowire.ConsumeBytes(message[tagSize:])
			body = inner.sift(body[:0], body)
			kept = append(kept, message[:tagSize]...)
			kept = binary.AppendUvarint(kept, uint64(len(body)))
			kept = append(kept, body...)
		}
		message = message[size:]
	}
	return append(kept, message...)
}

package wire

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/internal/engine/kind"
)

// Sifting returns the same connection for a reader that trims all it gets. Its answers pass through kind.Sift.
func (c *Conn) Sifting() *Conn {
	sifting := *c
	sifting.forms = c.sifting
	return &sifting
}

type siftingCodecs struct{ runtime.NegotiatedSerializer }

func (c siftingCodecs) DecoderToVersion(decoder runtime.Decoder, version runtime.GroupVersioner) runtime.Decoder {
	return siftingDecoder{c.NegotiatedSerializer.DecoderToVersion(decoder, version)}
}

type siftingDecoder struct{ next runtime.Decoder }

func (d siftingDecoder) Decode(answer []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	return d.next.Decode(kind.Sift(answer), defaults, into)
}

package ipam

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

// Settings describe the address ranges as a user gives them.
type Settings struct {
	// ClusterCIDR and ServiceCIDR hold ranges separated by commas. The first needs one, or one of each IP family.
	ClusterCIDR, ServiceCIDR string
	// MaskSize is the prefix length of a Node's range in a single-stack cluster. Zero means none given.
	MaskSize, MaskSizeIPv4, MaskSizeIPv6 int
}

// Ranges are what is allocated from. With the zero value, nothing is.
type Ranges struct {
	pools    []pool
	services []netip.Prefix
}

// pool is a range that is handed out in parts with a prefix length of bits.
type pool struct {
	whole netip.Prefix
	bits  int
}

// Ranges checks the settings. Its errors name the config file's key and the flag.
func (s Settings) Ranges() (Ranges, error) {
	const clusterName = "clusterCIDR (--cluster-cidr)"
	cluster, err := ParsePrefixes(s.ClusterCIDR)
	if err != nil {
		return Ranges{}, fmt.Errorf("%s: %w", clusterName, err)
	}
	var r Ranges
	if r.services, err = ParsePrefixes(s.ServiceCIDR); err != nil {
		return Ranges{}, fmt.Errorf("serviceCIDR (--service-cluster-ip-range): %w", err)
	}
	dualStack := len(cluster) == 2 && cluster[0].Addr().Is4() != cluster[1].Addr().Is4()
	switch {
	case len(cluster) != 1 && !dualStack:
		return Ranges{}, fmt.Errorf("%s must be one range, or one of each IP family, not %q", clusterName, s.ClusterCIDR)
	case s.MaskSize != 0 && (dualStack || s.MaskSizeIPv4 != 0 || s.MaskSizeIPv6 != 0):
		return Ranges{}, errors.New("maskSize (--node-cidr-mask-size) is for a single-stack cluster, and excludes the sizes for IPv4 and IPv6")
	}
	for _, whole := range cluster {
		bits := cmp.Or(s.MaskSize, s.MaskSizeIPv6, 64)
		if whole.Addr().Is4() {
			bits = cmp.Or(s.MaskSize, s.MaskSizeIPv4, 24)
		}
		if bits < whole.Bits() || bits > whole.Addr().BitLen() {
			return Ranges{}, fmt.Errorf("%s: %s cannot be divided into /%d ranges; give a mask size from %d to %d", clusterName, whole, bits, whole.Bits(), whole.Addr().BitLen())
		}
		r.pools = append(r.pools, pool{whole, bits})
	}
	return r, nil
}

// ParsePrefixes reads ranges with commas between.
func ParsePrefixes(list string) ([]netip.Prefix, error) {
	if strings.TrimSpace(list) == "" {
		return nil, nil
	}
	var prefixes []netip.Prefix
	for text := range strings.SplitSeq(list, ",") {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil || prefix.Addr().Is4In6() {
			return nil, fmt.Errorf("%q is not a range such as 10.244.0.0/16 or fd00:10::/56", text)
		}
		prefixes = append(prefixes, prefix.Masked())
	}
	return prefixes, nil
}

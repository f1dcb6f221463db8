# shellcheck shell=sh
# The end of image.sh for a virtual machine: turns its tree into disk, vmlinuz and initrd.img.
mv boot/vmlinuz-* ../vmlinuz
mv boot/initrd.img-* ../initrd.img
echo '/dev/vda / ext4 defaults 0 0' >etc/fstab
chroot . systemctl --root=/ enable systemd-networkd.service
finish
cd ..
mke2fs -q -t ext4 -E lazy_itable_init=0 -d root disk 20G
rm -rf root

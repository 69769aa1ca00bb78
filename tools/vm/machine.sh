# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What every guest's machine has, inside the lab's root. It has no network card.

# The other CPUs start once the modules are loaded: see guest/main.
cmdline='console=ttyS0 loglevel=5 maxcpus=1 panic=-1 panic_on_warn=1 oops=panic'
cmdline+=' softlockup_panic=1 no_timer_check tsc=reliable cryptomgr.notests'
machine=(-nodefaults -no-reboot -display none -nic none -serial file:/job/console)

# add_processor host|instructions: by what the guest's clock follows.
add_processor() {
	# Some sandboxes have a /dev/kvm that cannot run a guest, so ask the CPU too.
	if [[ $1 == instructions ]]; then
		machine+=(-accel tcg -icount 'shift=0,sleep=off' -cpu 'max,la57=off')
	elif [[ -w /dev/kvm ]] && grep -Eqw 'vmx|svm' /proc/cpuinfo; then
		machine+=(-accel kvm -cpu host)
	else
		machine+=(-accel 'tcg,thread=multi' -cpu 'max,la57=off')
		# The guest reads the host's cycle counter. On a busy host it can get that counter's rate
		# wrong by a factor of ten, so it is told the rate, which is half the host's BogoMIPS.
		cmdline+=$(awk '/^bogomips/ { printf " tsc_early_khz=%d", $3 * 500; exit }' /proc/cpuinfo)
	fi
}

# Instead of add_processor. Graviton2's core, which has every page size.
add_arm64_processor() {
	cmdline=${cmdline/ttyS0/ttyAMA0}
	machine+=(-machine 'virt,gic-version=3' -cpu neoverse-n1)
	if [[ $1 == instructions ]]; then
		machine+=(-accel tcg -icount 'shift=0,sleep=off')
	else
		machine+=(-accel 'tcg,thread=multi')
	fi
}

# export_folder TAG PATH [OPTIONS]
export_folder() {
	machine+=(-virtfs "local,mount_tag=$1,path=$2,security_model=none,multidevs=remap${3-}")
}

export_folder job /job

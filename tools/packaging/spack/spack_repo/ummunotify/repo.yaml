# SPDX-License-Identifier: BSD-2-Clause
repo:
  namespace: ummunotify
  api: v2.0

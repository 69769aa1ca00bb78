# SPDX-License-Identifier: BSD-2-Clause
cmake_minimum_required(VERSION 3.13)
project(app C)
find_package(ummunotify 0.1 REQUIRED)
add_executable(app app.c)
target_link_libraries(app PRIVATE ummunotify::ummunotify)
add_executable(app-static app.c)
target_link_libraries(app-static PRIVATE ummunotify::static)

; Installs for the current user. build.py defines VERSION, PROGRAM, SCRATCH and OUT.
Target amd64-unicode
!include FileFunc.nsh
!include LogicLib.nsh
!include MUI2.nsh
!include Sections.nsh
!include Win\COM.nsh
!include Win\Propkey.nsh

!define APPS_KEY "Software\Microsoft\Windows\CurrentVersion\Uninstall\gpumon"
!define RUN_KEY "Software\Microsoft\Windows\CurrentVersion\Run"
!define NOTIFIER_KEY "Software\Classes\AppUserModelId\gpumon"

Name "gpumon"
OutFile "${OUT}"
InstallDir "$LOCALAPPDATA\Programs\gpumon"
InstallDirRegKey HKCU "${APPS_KEY}" InstallLocation
RequestExecutionLevel user
ManifestDPIAware true
BrandingText "gpumon ${VERSION}"
!ifdef FAST
  SetCompressor zlib
!else
  SetCompressor /SOLID lzma
!endif

VIProductVersion "${VERSION}.0"
VIAddVersionKey ProductName "gpumon"
VIAddVersionKey ProductVersion "${VERSION}"
VIAddVersionKey FileDescription "gpumon's installer"
VIAddVersionKey FileVersion "${VERSION}"
VIAddVersionKey LegalCopyright "The gpumon authors"

!define MUI_ICON "gpumon.ico"
!define MUI_UNICON "gpumon.ico"
!define MUI_COMPONENTSPAGE_NODESC
!define MUI_COMPONENTSPAGE_TEXT_TOP "gpumon tells you whether your training job is using the GPU, and if not, why not. It installs for you alone, and needs no administrator and no Python."
!define MUI_FINISHPAGE_RUN
!define MUI_FINISHPAGE_RUN_TEXT "Start gpumon, and check my GPU"
!define MUI_FINISHPAGE_RUN_FUNCTION StartApp
!insertmacro MUI_PAGE_COMPONENTS
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

Var WasRunning

; Asks a running gpumon to quit, and ends no process: one of them may be in the middle of a pip install.
!macro MakeWay un
  Function ${un}IsInUse
    ClearErrors
    ${If} ${FileExists} "$INSTDIR\python312.dll"
      FileOpen $0 "$INSTDIR\python312.dll" a
      ${If} ${Errors}
        SetErrors
      ${Else}
        FileClose $0
      ${EndIf}
    ${EndIf}
  FunctionEnd

  Function ${un}MakeWay
    again:
    Call ${un}IsInUse
    ${IfNot} ${Errors}
      Return
    ${EndIf}
    StrCpy $WasRunning 1
    DetailPrint "Waiting for gpumon to quit"
    ExecWait '"$INSTDIR\gpumon.exe" --quit'
    ${For} $1 1 60
      Call ${un}IsInUse
      ${IfNot} ${Errors}
        Return
      ${EndIf}
      Sleep 500
    ${Next}
    MessageBox MB_RETRYCANCEL|MB_ICONEXCLAMATION "gpumon is still in use, by gpumon-cli or by an install that it started. Close it, or let that finish." /SD IDCANCEL IDRETRY again
    SetErrorLevel 2
    Abort "Nothing was changed."
  FunctionEnd
!macroend
!insertmacro MakeWay ""
!insertmacro MakeWay "un."

; The taskbar ties the app's window to a pinned shortcut by this id.
Function GiveShortcutTheAppId
  !insertmacro ComHlpr_CreateInProcInstance ${CLSID_ShellLink} ${IID_IPersistFile} r0 ""
  ${If} $0 P<> 0
    ${IPersistFile::Load} $0 '("$SMPROGRAMS\gpumon.lnk",2).r4'
    ${IUnknown::QueryInterface} $0 '("${IID_IPropertyStore}",.r1)'
    ${If} $1 P<> 0
    ${AndIf} $4 = 0
      System::Call '*(&w7 "gpumon")p.r4'
      System::Call '*${SYSSTRUCT_PROPERTYKEY}(${PKEY_AppUserModel_ID})p.r2'
      System::Call '*${SYSSTRUCT_PROPVARIANT}(${VT_LPWSTR},,p r4)p.r3'
      ${IPropertyStore::SetValue} $1 '($2,$3)'
      ${IPropertyStore::Commit} $1 ""
      ${IUnknown::Release} $1 ""
      ${IPersistFile::Save} $0 '("$SMPROGRAMS\gpumon.lnk",1)'
    ${EndIf}
    ${IUnknown::Release} $0 ""
  ${EndIf}
FunctionEnd

Section "gpumon"
  SectionIn RO
  Call MakeWay
  ${If} ${FileExists} "$INSTDIR\uninstall.exe"
    ExecWait '"$INSTDIR\uninstall.exe" /S /UPGRADE _?=$INSTDIR'
  ${EndIf}
  SetOutPath "$INSTDIR"
  File /r "${PROGRAM}/*"
  WriteUninstaller "$INSTDIR\uninstall.exe"

  ; The working folder of the shortcuts. In gpumon's own, a self-test would find gpumon's DLLs.
  SetOutPath "$PROFILE"
  CreateShortcut "$SMPROGRAMS\gpumon.lnk" "$INSTDIR\gpumon.exe"
  CreateShortcut "$SMPROGRAMS\gpumon self-test.lnk" "$INSTDIR\gpumon.exe" "--self-test"
  Call GiveShortcutTheAppId

  WriteRegStr HKCU "${NOTIFIER_KEY}" DisplayName "gpumon"
  WriteRegStr HKCU "${NOTIFIER_KEY}" IconUri "$INSTDIR\gpumon.ico"
  WriteRegStr HKCU "${APPS_KEY}" DisplayName "gpumon"
  WriteRegStr HKCU "${APPS_KEY}" DisplayVersion "${VERSION}"
  WriteRegStr HKCU "${APPS_KEY}" DisplayIcon "$INSTDIR\gpumon.exe"
  WriteRegStr HKCU "${APPS_KEY}" Publisher "gpumon"
  WriteRegStr HKCU "${APPS_KEY}" InstallLocation "$INSTDIR"
  WriteRegStr HKCU "${APPS_KEY}" UninstallString '"$INSTDIR\uninstall.exe"'
  WriteRegStr HKCU "${APPS_KEY}" QuietUninstallString '"$INSTDIR\uninstall.exe" /S'
  WriteRegDWORD HKCU "${APPS_KEY}" NoModify 1
  WriteRegDWORD HKCU "${APPS_KEY}" NoRepair 1
  SectionGetSize 0 $0
  WriteRegDWORD HKCU "${APPS_KEY}" EstimatedSize $0
  DeleteRegValue HKCU "${RUN_KEY}" gpumon
SectionEnd

Section /o "Start gpumon when I log in" AtLogin
  WriteRegStr HKCU "${RUN_KEY}" gpumon '"$INSTDIR\gpumon.exe" --hidden'
SectionEnd

Function .onInit
  ReadRegStr $0 HKCU "${RUN_KEY}" gpumon
  ${GetParameters} $1
  ClearErrors
  ${GetOptions} $1 "/AUTOSTART" $2
  ${IfNot} ${Errors}
  ${OrIf} $0 != ""
    !insertmacro SelectSection ${AtLogin}
  ${EndIf}
FunctionEnd

Function .onInstSuccess
  ${If} ${Silent}
  ${AndIf} $WasRunning == 1
    Exec '"$INSTDIR\gpumon.exe" --hidden'
  ${EndIf}
FunctionEnd

Function StartApp
  Exec '"$INSTDIR\gpumon.exe"'
FunctionEnd

; Only gpumon knows where its companions are, so this comes before its own files go.
Function un.OfferToRemoveCompanions
  ${GetParameters} $0
  ClearErrors
  ${GetOptions} $0 "/UPGRADE" $1
  ${IfNot} ${Errors}
    Return
  ${EndIf}
  ClearErrors
  ${GetOptions} $0 "/PURGE" $1
  ${If} ${Errors}
    MessageBox MB_YESNO|MB_ICONQUESTION "If you let gpumon look into your jobs, it added a few small files to those Python environments: here, in WSL or on your other machines.$\n$\nRemove those files too?" /SD IDNO IDYES remove
    Return
  ${EndIf}
  remove:
  DetailPrint "Removing the companion from your Python environments"
  nsExec::ExecToLog '"$INSTDIR\gpumon-cli.exe" companion remove --all --yes'
  Pop $0
  ${If} $0 != 0
    MessageBox MB_OK|MB_ICONEXCLAMATION "Some may be left, as the details show. They do no harm. To remove them, delete the files whose names begin with gpumon_companion from that environment's site-packages." /SD IDOK
  ${EndIf}
  Call un.MakeWay
FunctionEnd

Section Uninstall
  Call un.MakeWay
  Call un.OfferToRemoveCompanions
  !include "${SCRATCH}/removal.nsh"
  ${GetParameters} $0
  ClearErrors
  ${GetOptions} $0 "/UPGRADE" $1
  ${IfNot} ${Errors}
    Return
  ${EndIf}
  Delete "$INSTDIR\uninstall.exe"
  RMDir "$INSTDIR"
  Delete "$SMPROGRAMS\gpumon.lnk"
  Delete "$SMPROGRAMS\gpumon self-test.lnk"
  DeleteRegValue HKCU "${RUN_KEY}" gpumon
  DeleteRegKey HKCU "${NOTIFIER_KEY}"
  DeleteRegKey HKCU "${APPS_KEY}"

  ClearErrors
  ${GetOptions} $0 "/PURGE" $1
  ${If} ${Errors}
    MessageBox MB_YESNO|MB_ICONQUESTION|MB_DEFBUTTON2 "Also delete your history of runs, and your settings?" /SD IDNO IDYES purge
    Return
  ${EndIf}
  purge:
  Delete "$LOCALAPPDATA\gpumon\history*.sqlite*"
  Delete "$LOCALAPPDATA\gpumon\environments.json"
  Delete "$LOCALAPPDATA\gpumon\outbox.sqlite*"
  Delete "$LOCALAPPDATA\gpumon\Logs\gpumon*.log"
  RMDir "$LOCALAPPDATA\gpumon\Logs"
  Delete "$LOCALAPPDATA\gpumon\plans*.json"
  RMDir /r "$LOCALAPPDATA\gpumon\launches"
  RMDir /r "$LOCALAPPDATA\gpumon\clusters"
  RMDir /r "$LOCALAPPDATA\gpumon\self-tests"
  RMDir /r "$LOCALAPPDATA\gpumon\endings"
  RMDir /r "$LOCALAPPDATA\gpumon\apprise"
  RMDir "$LOCALAPPDATA\gpumon"
  Delete "$PROFILE\.local\state\gpumon\companions.json"
  RMDir "$PROFILE\.local\state\gpumon"
  Delete "$APPDATA\gpumon\settings*.json"
  Delete "$APPDATA\gpumon\instance*.lock"
  RMDir "$APPDATA\gpumon"
SectionEnd
